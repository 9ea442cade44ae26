// Package hetzner is the cloud controller's part for Hetzner: Cloud and dedicated servers,
// load balancers and a network's routes.
//
// Within Slipway it may import controller, cloud/hetzner/api, cloud/hetzner/robot and plan.
package hetzner

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/controller"
)

// Provider reads the variables and the Secrets of both of the controllers that it replaces.
var Provider = controller.Provider{Names: []string{"hetzner", "hcloud"}, Read: readConfig}

// The names of settings that `check` can test.
const (
	keyToken, keyNetwork, keyRobotUser = "HCLOUD_TOKEN", "HCLOUD_NETWORK", "HROBOT_USER"
	balancerKeys                       = "HCLOUD_LOAD_BALANCERS_"
	excludeKey                         = "exclude_servers"
)

type config struct {
	token, endpoint, network                string
	robotUser, robotPassword, robotEndpoint string
	robotPeriod                             time.Duration
	// prefix, if set, is that of new provider IDs of both kinds.
	prefix   string
	family   string
	zones    bool
	excluded []*regexp.Regexp

	routes, balancers bool
	// defaults are those of annotations, by their names.
	defaults map[string]string

	// given holds, for each setting that is set, its usual name and where it stands.
	given  [][2]string
	unused []controller.Finding
}

// reader takes each setting from a Secret, else from a variable, else from the file that NAME_FILE names.
type reader struct {
	controller.Source
	*config
	asked  []string
	faults []error
}

// text takes the setting's usual name first. Each name serves for a variable and for a key of the Secret.
func (r *reader) text(names ...string) string {
	r.asked = append(r.asked, names...)
	found := func(place, value string) string {
		r.given = append(r.given, [2]string{names[0], place})
		return strings.TrimSpace(value)
	}
	for _, name := range names {
		if value := r.Secret[name]; strings.TrimSpace(value) != "" {
			return found(name, value)
		}
	}
	for _, name := range slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name != strings.ToUpper(name) }) {
		if value := r.Getenv(name); value != "" {
			return found(name, value)
		} else if file := r.Getenv(name + "_FILE"); file != "" {
			content, err := os.ReadFile(file)
			if err != nil {
				r.faults = append(r.faults, fmt.Errorf("%s_FILE: %w", name, err))
			}
			return found(name+"_FILE", string(content))
		}
	}
	return ""
}

func parse[T any](r *reader, form string, otherwise T, parse func(string) (T, error), names ...string) T {
	text := r.text(names...)
	if text == "" {
		return otherwise
	}
	value, err := parse(text)
	if err != nil {
		r.faults = append(r.faults, fmt.Errorf("%s is not %s", r.given[len(r.given)-1][1], form))
	}
	return value
}

// isOn is for a switch that is on by default.
func (r *reader) isOn(name string) bool {
	return parse(r, "true or false", true, strconv.ParseBool, name)
}

func (r *reader) address(names ...string) string {
	return parse(r, "a URL that starts with https://", "", func(text string) (string, error) {
		if u, err := url.Parse(text); err != nil || u.Host == "" || u.User != nil || u.Scheme != "https" && u.Scheme != "http" {
			return "", errors.ErrUnsupported
		}
		return strings.TrimRight(text, "/"), nil
	}, names...)
}

// annotationDefaults are the annotations that a variable can give a default: its name is theirs in upper case.
var annotationDefaults = strings.Fields(`location network-zone type algorithm-type use-private-ip disable-private-ingress disable-public-network
	ipv6-disabled private-subnet-ip-range uses-proxyprotocol health-check-interval health-check-timeout health-check-retries`)

// idle are other controllers' settings that have no effect here.
var idle = map[string]string{
	"HCLOUD_DEBUG HCLOUD_METRICS_ENABLED HCLOUD_METRICS_ADDRESS":             "see the flags -v and --listen",
	"HCLOUD_SERVER_CACHE_MODE HCLOUD_SERVER_CACHE_MAX_AGE":                   "servers are always read by the page",
	"HCLOUD_NETWORK_DISABLE_ATTACHED_CHECK":                                  "there is no such check",
	"ROBOT_RATE_LIMIT_WAIT_TIME ROBOT_FORWARD_INTERNAL_IPS":                  "the controller keeps to Robot's limit, and to a kubelet's --node-ip, by itself",
	"ENABLE_SYNC_LABELS NAME_LABEL_TYPE NAME_CLOUD_NODE NAME_DEDICATED_NODE": "the labels of servers are not copied, and those of the controller have fixed names",
}

func readConfig(source controller.Source) (controller.Config, error) {
	c := &config{defaults: map[string]string{}}
	r := &reader{Source: source, config: c}
	c.token, c.endpoint, c.network = r.text(keyToken, "token"), r.address("HCLOUD_ENDPOINT", "endpoint"), r.text(keyNetwork, "network")
	c.robotUser, c.robotPassword = r.text(keyRobotUser, "ROBOT_USER", "robot_user", "robot-user"), r.text("HROBOT_PASS", "ROBOT_PASSWORD", "robot_password", "robot-password")
	c.robotEndpoint, c.prefix = r.address("HROBOT_ENDPOINT"), r.text("PROVIDER_NAME")
	c.robotPeriod = max(robotSpacing, parse(r, "a time such as 180 or 5m", 3*time.Minute, controller.ParseDuration, "HROBOT_PERIOD", "ROBOT_CACHE_TIMEOUT"))
	if !r.isOn("ROBOT_ENABLED") {
		c.robotUser, c.robotPassword = "", ""
	}
	c.family, c.zones = cmp.Or(strings.ToLower(r.text("HCLOUD_INSTANCES_ADDRESS_FAMILY")), ipv4), r.isOn("HCLOUD_INSTANCES_ZONE_LABEL_ENABLED")
	c.routes, c.balancers = r.isOn("HCLOUD_NETWORK_ROUTES_ENABLED"), r.isOn(balancerKeys+"ENABLED")
	for _, name := range annotationDefaults {
		key := balancerKeys + strings.ToUpper(strings.ReplaceAll(strings.Replace(name, "ipv6-disabled", "disable-ipv6", 1), "-", "_"))
		c.defaults[name] = r.text(key)
		if form, fits := checkDefault(name, c.defaults[name]); !fits && c.defaults[name] != "" {
			r.faults = append(r.faults, fmt.Errorf("%s is not %s", key, form))
		}
	}
	r.readExclusions()
	r.noteUnused()
	return c, errors.Join(append(r.faults, c.validate(source))...)
}

func (c *config) validate(source controller.Source) error {
	switch {
	case c.token == "" && len(source.SecretNames) > 0:
		return fmt.Errorf("there is no API token; put it under the key token into the Secret %s", strings.Join(source.SecretNames, " or "))
	case c.token == "":
		return errors.New("there is no API token; set HCLOUD_TOKEN, or name a Secret with --secret")
	case strings.ContainsFunc(c.token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New("the API token has a space or another character that no token has; copy it again")
	case (c.robotUser == "") != (c.robotPassword == ""):
		return errors.New("Robot needs both a user and a password: robot_user and robot_password in the Secret, or HROBOT_USER and HROBOT_PASS")
	case !slices.Contains([]string{ipv4, ipv6, dualStack}, c.family):
		return fmt.Errorf("HCLOUD_INSTANCES_ADDRESS_FAMILY is %q; write ipv4, ipv6 or dualstack", c.family)
	}
	return nil
}

func (r *reader) readExclusions() {
	place, content := r.File, r.Content
	if r.asked = append(r.asked, "cloud_config"); place == "" {
		place, content = "cloud_config", r.Secret["cloud_config"]
	}
	if content = strings.TrimSpace(strings.TrimPrefix(content, "\ufeff")); content == "" {
		return
	}
	// A mistyped key would expose the nodes that it is to protect.
	var file struct {
		Patterns []string `json:"exclude_servers"`
	}
	decoder := json.NewDecoder(strings.NewReader(content))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&file)
	if err == nil && decoder.InputOffset() < int64(len(content)) {
		err = errors.New("something follows the closing brace")
	}
	if err != nil {
		r.faults = append(r.faults, fmt.Errorf(`%s: %w; write {"%s": ["name", "regex.*"]}`, place, err, excludeKey))
	}
	for _, pattern := range file.Patterns {
		expression, err := regexp.Compile(pattern)
		if pattern == "" {
			err = errors.New("an empty one would exclude every node; remove it")
		}
		if err != nil {
			r.faults = append(r.faults, fmt.Errorf("%s: the pattern %q: %w", place, pattern, err))
			continue
		}
		r.excluded = append(r.excluded, expression)
	}
	r.given = append(r.given, [2]string{excludeKey, excludeKey})
}

func (r *reader) noteUnused() {
	reasons := map[string]string{}
	for key := range r.Secret {
		if !slices.Contains(r.asked, key) {
			reasons[key] = "it is not a key of this controller's" + controller.Suggest(key, r.asked)
		}
	}
	for names, reason := range idle {
		for name := range strings.FieldsSeq(names) {
			if r.Secret[name]+r.Getenv(name) != "" {
				reasons[name] = reason
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(reasons)) {
		r.unused = append(r.unused, controller.Finding{Key: key, Status: controller.Ignored, Detail: reasons[key]})
	}
}

// checkDefault refuses a default of an annotation's that could never be used.
func checkDefault(name, value string) (form string, fits bool) {
	var err error
	switch name {
	case "use-private-ip", "disable-private-ingress", "disable-public-network", "uses-proxyprotocol", "ipv6-disabled":
		_, err = strconv.ParseBool(value)
		form = "true or false"
	case "health-check-interval", "health-check-timeout":
		_, err = controller.ParseDuration(value)
		form = "a time such as 15s"
	case "health-check-retries":
		_, err = strconv.Atoi(value)
		form = "a whole number"
	case "algorithm-type":
		return "round_robin or least_connections", value == "round_robin" || value == "least_connections"
	}
	return form, err == nil
}
