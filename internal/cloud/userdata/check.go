package userdata

import (
	"errors"
	"fmt"
	"mime"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// check refuses a part that cloud-init would drop, and a cloud-config that does not suit the machine.
func check(part Part, earlier []Part, suits func(config map[string]any) error) error {
	mediaType, _, err := mime.ParseMediaType(part.Type)
	if err != nil || !strings.HasPrefix(mediaType, "text/") || strings.ContainsFunc(part.Type, unicode.IsControl) {
		return fmt.Errorf("%q is not a type that cloud-init reads, such as text/x-shellscript or text/cloud-config", part.Type)
	}
	if slices.ContainsFunc(earlier, func(p Part) bool { return p.Name == part.Name }) {
		return errors.New("an earlier part has this name, and cloud-init would keep only one of them")
	}
	if strings.HasPrefix(part.Content, "## template:") {
		return nil // It is YAML only once cloud-init has filled it in.
	}
	if mediaType != cloudConfigType && !strings.HasPrefix(part.Content, "#cloud-config\n") {
		return nil
	}
	var config map[string]any
	if err := yaml.Unmarshal([]byte(part.Content), &config); err != nil {
		return fmt.Errorf("it is not valid cloud-config: %w", err)
	}
	return suits(config)
}

// admitsLogin refuses a cloud-config that would lock Slipway out.
func (s Server) admitsLogin(config map[string]any) error {
	if value, set := config["cloud_init_modules"]; set {
		modules, _ := value.([]any)
		if !slices.ContainsFunc(modules, func(m any) bool { return m == "users-groups" || m == "users_groups" }) {
			return fmt.Errorf("cloud_init_modules must list users_groups, which makes the user %s", s.User)
		}
	}
	value, set := config["users"]
	users, isList := value.([]any)
	if set && !isList {
		return fmt.Errorf("users must be a list, so that the user %s can be added to it", s.User)
	}
	for _, user := range users {
		if settings, ok := user.(map[string]any); ok {
			user = settings["name"]
		}
		if user == s.User {
			return fmt.Errorf("the user %s is Slipway's own; choose another name", s.User)
		}
	}
	return nil
}
