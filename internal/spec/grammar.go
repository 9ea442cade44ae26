package spec

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// Every text of a Config ends up in unit files, configuration files or firewall
// rules, so each kind is held to its own grammar here.

const (
	dnsLabel  = `[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?`
	labelPart = `[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?`
)

var (
	subdomainForm   = regexp.MustCompile(`^` + dnsLabel + `(\.` + dnsLabel + `)*$`)
	labelPartForm   = regexp.MustCompile(`^` + labelPart + `$`)
	sshHostForm     = longForm(`^[A-Za-z0-9_][-A-Za-z0-9_.]{0,252}$`)
	numericForm     = regexp.MustCompile(`^[0-9.]+$`)
	userForm        = longForm(`^[A-Za-z0-9_][-A-Za-z0-9_.@]{0,127}$`)
	sysctlKeyForm   = regexp.MustCompile(`^[a-z0-9_]+([./][A-Za-z0-9_][-A-Za-z0-9_]*)+$`)
	sysctlValueForm = longForm(`^[-A-Za-z0-9_.,:/|%@+= \t]{1,256}$`)
	portRangeForm   = regexp.MustCompile(`^([1-9]\d{0,4})-([1-9]\d{0,4})$`)
)

func isSubdomain(name string) bool { return len(name) <= 253 && subdomainForm.MatchString(name) }

// isHostName is isSubdomain without regard to case. Some letters outside ASCII
// turn into ASCII in lower case, and get shorter by it.
func isHostName(name string) bool {
	lower := strings.ToLower(name)
	return len(lower) == len(name) && isSubdomain(lower)
}

// ValidateName checks the name of a cluster. A valid name is safe as a file name.
func ValidateName(name string) error {
	if name == "" {
		return errors.New("the cluster has no name; give one with --name")
	}
	return checkSubdomain(name)
}

func checkSubdomain(name string) error {
	if !isSubdomain(name) {
		return fmt.Errorf("%q is not a valid name; use lower-case letters, digits, '-' and '.', with a letter or digit at each end", name)
	}
	return nil
}

func checkNodeName(name string) error {
	// 63 is the limit of the label kubernetes.io/hostname.
	if !isHostName(name) || len(name) > 63 {
		return fmt.Errorf("%q cannot be the name of a node; use up to 63 letters, digits, '-' and '.', with a letter or digit at each end", name)
	}
	return nil
}

func isAddress(text string) bool {
	addr, err := netip.ParseAddr(text)
	return err == nil && addr.Zone() == ""
}

func checkSSHAddress(address string) error {
	if isAddress(address) || sshHostForm().MatchString(address) && !numericForm.MatchString(address) {
		return nil
	}
	return fmt.Errorf("%q is not an IP address or a host name; a port and a user have settings of their own", address)
}

// CheckNodeAddress says why other machines could not reach a node at an address.
func CheckNodeAddress(address string) error {
	addr, err := netip.ParseAddr(address)
	switch {
	case err != nil:
		return fmt.Errorf("%q is not an IPv4 address, such as 192.0.2.10", address)
	case !addr.Is4():
		return fmt.Errorf("%q is IPv6, and this release supports IPv4 only", address)
	case !addr.IsGlobalUnicast():
		return fmt.Errorf("%s is not an address that other machines can reach", address)
	}
	return nil
}

func parseRange(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	switch {
	case strings.Contains(text, ":"):
		return netip.Prefix{}, fmt.Errorf("%q has IPv6 in it, and this release supports IPv4 only", text)
	case err != nil:
		return netip.Prefix{}, fmt.Errorf("%q is not an IPv4 range, such as 10.233.0.0/18", text)
	case prefix != prefix.Masked():
		return netip.Prefix{}, fmt.Errorf("%s does not start at the first address of its range; write %s", text, prefix.Masked())
	}
	for _, reserved := range []string{"0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4"} {
		if prefix.Overlaps(netip.MustParsePrefix(reserved)) {
			return netip.Prefix{}, fmt.Errorf("%s overlaps the reserved range %s; choose a private range", text, reserved)
		}
	}
	return prefix, nil
}

func checkSAN(name string) error {
	if isAddress(name) || isHostName(strings.TrimPrefix(name, "*.")) && !numericForm.MatchString(name) {
		return nil
	}
	return fmt.Errorf("%q is not an IP address or a DNS name", name)
}

func checkNameserver(server string) error {
	addr, err := netip.ParseAddr(server)
	if withPort, portErr := netip.ParseAddrPort(server); portErr == nil && withPort.Port() != 0 {
		addr, err = withPort.Addr(), nil
	}
	switch {
	case err != nil || !addr.Is4():
		return fmt.Errorf("%q is not an IPv4 address with an optional port, such as 192.0.2.53 or 192.0.2.53:5353", server)
	case addr.IsLoopback() || addr.IsUnspecified():
		return fmt.Errorf("%s would send CoreDNS's queries back to itself; name a server that pods can reach", server)
	}
	return nil
}

func checkLabel(key, value string) error {
	name := key
	if prefix, rest, ok := strings.Cut(key, "/"); ok && isSubdomain(prefix) {
		name = rest
	}
	if !labelPartForm.MatchString(name) {
		return fmt.Errorf("%q is not a valid key; use an optional DNS name and '/', then up to 63 letters, digits, '-', '_' and '.'", key)
	}
	if value != "" && !labelPartForm.MatchString(value) {
		return fmt.Errorf("%q is not a valid value for %s; use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end", value, key)
	}
	return nil
}

// checkTaint returns key:Effect, which may occur once on a node.
func checkTaint(taint string) (identity string, err error) {
	pair, effect, _ := strings.Cut(taint, ":")
	if effect != "NoSchedule" && effect != "PreferNoSchedule" && effect != "NoExecute" {
		return "", fmt.Errorf("%q is not of the form key[=value]:Effect, with NoSchedule, PreferNoSchedule or NoExecute as the effect", taint)
	}
	key, value, _ := strings.Cut(pair, "=")
	return key + ":" + effect, checkLabel(key, value)
}

func checkSysctl(line string) error {
	key, value, _ := strings.Cut(line, "=")
	if !sysctlKeyForm.MatchString(key) || !sysctlValueForm().MatchString(value) {
		return fmt.Errorf("%q is not of the form key=value, such as vm.max_map_count=262144, free of quotes and shell characters", line)
	}
	switch strings.ReplaceAll(key, "/", ".") {
	case "net.ipv4.ip_forward", "net.ipv4.conf.all.forwarding", "net.bridge.bridge-nf-call-iptables":
		if value != "1" {
			return fmt.Errorf("the pod network needs %s=1; remove this entry", key)
		}
	}
	return nil
}

func parsePortRange(text string) (first, last int, err error) {
	if parts := portRangeForm.FindStringSubmatch(text); parts != nil {
		first, _ = strconv.Atoi(parts[1])
		last, _ = strconv.Atoi(parts[2])
	}
	if first == 0 || first > last || last > 65535 {
		return 0, 0, fmt.Errorf("%q is not a range of ports, such as 30000-32767", text)
	}
	return first, last, nil
}

func checkUser(user string) error {
	if user != "" && !userForm().MatchString(user) {
		return fmt.Errorf("%q is not a user name; use letters, digits, '_', '-', '.' and '@'", user)
	}
	return nil
}

func checkPort(port int) error {
	if port < 0 || port > 65535 {
		return fmt.Errorf("%d is not a port; use 1 to 65535", port)
	}
	return nil
}

// checkLocalPath allows any printable text, since folders have any names and
// these paths are only opened, on the machine that runs Slipway.
func checkLocalPath(path string) error {
	if len(path) > 4096 || !utf8.ValidString(path) || strings.ContainsFunc(path, unicode.IsControl) {
		// The text is left out: it may be a key that was pasted in place of its path.
		return errors.New("not a path: it is too long, or has line breaks or control characters")
	}
	return nil
}

func checkRepository(location string) error {
	if err := checkLocalPath(location); err != nil || !strings.Contains(location, "://") {
		return err
	}
	u, err := url.Parse(location)
	switch {
	case err == nil && u.User != nil:
		return errors.New("the URL holds credentials, which would be stored and printed; remove them")
	case err == nil && (u.Scheme == "file" || (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""):
		return nil
	}
	return errors.New("not a folder or an http, https or file URL")
}

// longForm compiles a pattern at its first use. Each long repetition would cost every start of a program up to a MiB.
func longForm(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
