package spec

import (
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// These types keep the text that the user wrote. Validate calls their check
// methods, so that a field needs no code of its own to be guarded.

// Duration is a time such as 90s or 1h30m, or whole days such as 7d.
type Duration string

var daysForm = regexp.MustCompile(`^([1-9]\d{0,4})d$`)

func (d Duration) parse() (time.Duration, error) {
	if parts := daysForm.FindStringSubmatch(string(d)); parts != nil {
		days, _ := strconv.Atoi(parts[1])
		return time.Duration(days) * 24 * time.Hour, nil
	}
	value, err := time.ParseDuration(string(d))
	if err != nil || value < 0 {
		return 0, fmt.Errorf("%q is not a duration, such as 90s, 1h30m or 7d", string(d))
	}
	return value, nil
}

// Or returns a valid duration's value, or fallback if it is not set.
func (d Duration) Or(fallback time.Duration) time.Duration {
	if d == "" {
		return fallback
	}
	value, _ := d.parse()
	return value
}

func (d Duration) check() error {
	_, err := d.parse()
	return err
}

// Number is a decimal number that is not negative.
type Number string

var numberForm = regexp.MustCompile(`^(0|[1-9]\d{0,8})(\.\d{1,9})?$`)

func (n Number) check() error {
	if !numberForm.MatchString(string(n)) {
		return fmt.Errorf("%q is not a number, such as 20 or 0.5", string(n))
	}
	return nil
}

// MarshalJSON writes a valid number without quotes.
func (n Number) MarshalJSON() ([]byte, error) { return marshalNumber(string(n)) }

// UnmarshalJSON reads a number or a text.
func (n *Number) UnmarshalJSON(data []byte) error { return unmarshalNumber(data, (*string)(n)) }

func marshalNumber(text string) ([]byte, error) {
	if numberForm.MatchString(text) {
		return []byte(text), nil
	}
	return json.Marshal(text)
}

func unmarshalNumber(data []byte, text *string) error {
	if numberForm.Match(data) {
		*text = string(data)
		return nil
	}
	return json.Unmarshal(data, text)
}

// Quantity is an amount in Kubernetes's notation.
type Quantity string

var quantityForm = regexp.MustCompile(`^(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE]\d+)?$`)

func (q Quantity) check() error {
	if !quantityForm.MatchString(string(q)) {
		return fmt.Errorf("%q is not a quantity, such as 500m, 2 or 512Mi", string(q))
	}
	return nil
}

// HostPath is an absolute path on the cluster's machines.
type HostPath string

var hostPathForm = longForm(`^/[-A-Za-z0-9_.@+:/]{1,1000}$`)

func (p HostPath) check() error {
	if text := string(p); !hostPathForm().MatchString(text) || path.Clean(text) != strings.TrimSuffix(text, "/") {
		return fmt.Errorf("%q is not a full path on the machines; start with /, use letters, digits and - _ . @ + : and leave out '..'", text)
	}
	return nil
}

// Share is a count such as 2, or a percentage such as 20%.
type Share string

var shareForm = regexp.MustCompile(`^(0|[1-9]\d{0,4})(%?)$`)

func (s Share) parse() (n int, percent bool, err error) {
	if parts := shareForm.FindStringSubmatch(string(s)); parts != nil {
		n, _ = strconv.Atoi(parts[1])
		if percent = parts[2] != ""; !percent || n <= 100 {
			return n, percent, nil
		}
	}
	return 0, false, fmt.Errorf("%q is not a count such as 2, or a percentage such as 20%%", string(s))
}

func (s Share) check() error {
	_, _, err := s.parse()
	return err
}

// MarshalJSON writes a count as a number, which is how kOps reads it.
func (s Share) MarshalJSON() ([]byte, error) { return marshalNumber(string(s)) }

// UnmarshalJSON reads a number or a text.
func (s *Share) UnmarshalJSON(data []byte) error { return unmarshalNumber(data, (*string)(s)) }

// FeatureGates maps the name of a gate to "true" or "false".
type FeatureGates map[string]string

// Switches returns valid gates with their values as booleans.
func (g FeatureGates) Switches() map[string]bool {
	switches := map[string]bool{}
	for name, text := range g {
		switches[name], _ = parseBool(text)
	}
	return switches
}

var gateForm = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]*$`)

func checkGate(name, value string) error {
	if _, ok := parseBool(value); !ok || !gateForm.MatchString(name) {
		return fmt.Errorf("%q: %q is not the name of a feature gate with true or false", name, value)
	}
	if slices.Contains(removedGates, name) {
		return fmt.Errorf("the feature gate %s is gone from Kubernetes, which would not start with it; remove it", name)
	}
	return nil
}
