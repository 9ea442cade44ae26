package userdata

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	// cloud-init runs scripts in the order of their names. This one has the place
	// of kOps's nodeup.sh, by which users have named theirs.
	scriptName = "nodeup-slipway.sh"
	keysName   = "slipway-keys"
)

// Instance is what the user data of a machine that configures itself is made from.
type Instance struct {
	// Script is empty for a machine that is no node.
	Script string
	// OwnerKeys and Parts are as in Server.
	OwnerKeys []string
	Parts     []Part
}

// Render returns the user data, which may be empty, or says which of the user's parts
// is at fault. It is plain ASCII with no carriage return, so that it reads well in a review.
func (i Instance) Render() (string, error) {
	var own, sections []section
	if i.Script != "" {
		own = append(own, section{Part: Part{scriptName, "text/x-shellscript", i.Script}})
	}
	if len(i.OwnerKeys) > 0 {
		content, err := cloudConfig(map[string]any{"ssh_authorized_keys": i.OwnerKeys})
		if err != nil {
			return "", err
		}
		own = append(own, section{Part{keysName, cloudConfigType, string(content)}, "dict(no_replace,recurse_list)+list(append)+str()"})
	}
	for n, part := range i.Parts {
		err := check(part, i.Parts[:n], i.admitsScript)
		if part.Name == scriptName || part.Name == keysName {
			err = errors.New("this name is Slipway's own; choose another")
		}
		if err != nil {
			return "", fmt.Errorf("part %q: %w", part.Name, err)
		}
		sections = append(sections, section{Part: part})
	}
	if sections = append(sections, own...); len(sections) == 0 {
		return "", nil
	}
	// A boundary that stays the same keeps the difference between two versions small.
	boundary := "slipway-part"
	for n := 2; slices.ContainsFunc(sections, func(s section) bool { return strings.Contains(s.Content, boundary) }); n++ {
		boundary = fmt.Sprintf("slipway-%d-part", n)
	}
	text, err := archive(sections, boundary)
	// A part that has a carriage return of its own is encoded.
	return strings.ReplaceAll(string(text), "\r\n", "\n"), err
}

// admitsScript refuses a cloud-config with which the machine would never become a node.
func (i Instance) admitsScript(config map[string]any) error {
	value, set := config["cloud_final_modules"]
	modules, _ := value.([]any)
	runsScripts := func(module any) bool {
		if withFrequency, ok := module.([]any); ok && len(withFrequency) > 0 {
			module = withFrequency[0]
		}
		return module == "scripts-user" || module == "scripts_user"
	}
	if set && i.Script != "" && !slices.ContainsFunc(modules, runsScripts) {
		return errors.New("cloud_final_modules must list scripts_user, which runs the script that makes the machine a node")
	}
	return nil
}
