package remote

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/slipway/slipway/internal/spec"
)

const maxJumps = 8

var (
	// These reach the shell that runs a ProxyCommand.
	shellSafe           = regexp.MustCompile(`^[A-Za-z0-9_:][A-Za-z0-9_.:@%+-]*$`)
	environmentVariable = regexp.MustCompile(`\$\{\w+\}`)
)

// target is an SSH server and all that is needed to log in to it.
type target struct {
	kind, name string // "host" or "bastion", and what the user calls it
	alias      string // the address before ~/.ssh/config
	host, user string
	port       int

	keyFile, password string
	identityFiles     []string
	defaultIdentities bool // identityFiles are only ssh's defaults
	certificateFiles  []string
	identitiesOnly    bool
	agentSocket       string

	hostKeyAlias    string
	knownHostsFiles []string
	// serverID and booting are those of a Server.
	serverID string
	booting  bool

	via          *target
	proxyCommand string
	// detour, if set, is another way to the same port, for when this one is silent.
	detour *target
}

func (t *target) address() string { return net.JoinHostPort(t.host, strconv.Itoa(t.port)) }

// pinName is the key under which the host key is pinned.
func (t *target) pinName() string {
	if t.serverID != "" {
		return ServerPin(t.serverID)
	}
	return net.JoinHostPort(cmp.Or(t.hostKeyAlias, t.host), strconv.Itoa(t.port))
}

// route tells connections apart that cannot be shared.
func (t *target) route() string {
	if t == nil {
		return ""
	}
	return fmt.Sprintf("%s %q %q %q %q %q", t.via.route(), t.user, t.address(), t.keyFile, t.proxyCommand, t.serverID)
}

func (t *target) String() string {
	return fmt.Sprintf("%s %s (%s@%s)", t.kind, t.name, t.user, t.address())
}

// resolve completes a host from ~/.ssh/config. What the spec says comes first.
func (d *Dialer) resolve(host spec.Host) (*target, error) {
	address := cmp.Or(host.Address, host.Name)
	t := &target{
		kind: "host", name: cmp.Or(host.Name, address), alias: address,
		user: host.SSH.User, port: host.SSH.Port, keyFile: host.SSH.PrivateKeyFile, password: host.SSH.Password,
	}
	if bastion := host.SSH.Bastion; bastion != nil {
		t.via = &target{
			kind: "bastion", name: bastion.Address, alias: bastion.Address,
			user: bastion.User, port: bastion.Port, keyFile: cmp.Or(bastion.PrivateKeyFile, host.SSH.PrivateKeyFile),
		}
		if err := d.complete(t.via, cmp.Or(host.SSH.User, d.localUser), 1); err != nil {
			return nil, fmt.Errorf("bastion: %w", err)
		}
	}
	return t, d.complete(t, d.localUser, 0)
}

func (d *Dialer) complete(t *target, defaultUser string, depth int) error {
	config, err := d.config()
	if err != nil {
		return err
	}
	if t.alias = strings.Trim(t.alias, "[]"); t.alias == "" {
		return errors.New("it has no address")
	}
	s := settingsFor(config, t.alias, t.user, d.localUser)
	t.host, t.user = s.hostName(), cmp.Or(t.user, s.value("user"), defaultUser)
	if port := s.first("port"); t.port == 0 {
		if t.port, err = parsePort(cmp.Or(port.args[0], "22")); err != nil {
			return fmt.Errorf("%s: %w", port.place, err)
		}
	}
	t.keyFile = expandHome(t.keyFile, d.home)
	if d.options.Dial != nil {
		return nil
	}

	t.hostKeyAlias = strings.ToLower(s.value("hostkeyalias"))
	tokens := strings.NewReplacer("%%", "%", "%h", t.host, "%n", t.alias, "%p", strconv.Itoa(t.port), "%r", t.user,
		"%u", d.localUser, "%d", d.home, "%i", strconv.Itoa(os.Getuid()), "%k", cmp.Or(t.hostKeyAlias, t.alias))
	d.chooseFiles(t, s, tokens)

	switch proxy := s.first("proxy"); {
	case t.via != nil, strings.EqualFold(proxy.args[0], "none"):
	case proxy.keyword == "proxycommand":
		for token, value := range map[string]string{"%h": t.host, "%n": t.alias, "%k": t.alias, "%r": t.user} {
			if strings.Contains(proxy.text, token) && !shellSafe.MatchString(value) {
				return fmt.Errorf("%s: %q cannot be given to ProxyCommand, because a shell would not take it as plain text", proxy.place, value)
			}
		}
		t.proxyCommand = tokens.Replace(proxy.text)
	case proxy.keyword == "proxyjump":
		if depth >= maxJumps {
			return fmt.Errorf("%s: ProxyJump goes round in a circle; exclude the jump host, as in `Host * !%s`", proxy.place, t.alias)
		}
		for hop := range strings.SplitSeq(tokens.Replace(proxy.args[0]), ",") {
			jump, err := parseJump(hop)
			if err != nil {
				return fmt.Errorf("%s: ProxyJump: %w", proxy.place, err)
			}
			jump.via = t.via
			if err := d.complete(jump, d.localUser, depth+1); err != nil {
				return err
			}
			t.via = jump
		}
	}
	return nil
}

// chooseFiles sets where the target's keys, agent and known hosts are.
func (d *Dialer) chooseFiles(t *target, s *settings, tokens *strings.Replacer) {
	expand := func(names ...string) (files []string) {
		for _, name := range names {
			if name != "" && !strings.EqualFold(name, "none") {
				name = environmentVariable.ReplaceAllStringFunc(tokens.Replace(name), os.ExpandEnv)
				files = append(files, expandHome(name, d.home))
			}
		}
		return files
	}
	identities := s.values("identityfile")
	if t.defaultIdentities = len(identities) == 0 && t.keyFile == ""; t.defaultIdentities {
		identities = []string{"~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa", "~/.ssh/id_ed25519_sk", "~/.ssh/id_ecdsa_sk"}
	}
	t.identityFiles = expand(identities...)
	t.certificateFiles = expand(s.values("certificatefile")...)
	only := strings.ToLower(s.value("identitiesonly"))
	t.identitiesOnly = only == "yes" || only == "true"

	if t.knownHostsFiles = expand("~/.ssh/known_hosts"); s.value("userknownhostsfile") != "" {
		t.knownHostsFiles = expand(s.first("userknownhostsfile").args...)
	}
	switch agent := s.value("identityagent"); {
	case agent == "", agent == "SSH_AUTH_SOCK":
		t.agentSocket = os.Getenv("SSH_AUTH_SOCK")
	case agent[0] == '$':
		t.agentSocket = os.ExpandEnv(agent)
	default:
		t.agentSocket = cmp.Or(expand(agent)...)
	}
}

// parseJump reads [ssh://][user@]host[:port].
func parseJump(hop string) (*target, error) {
	t := &target{kind: "bastion", alias: strings.TrimPrefix(hop, "ssh://")}
	if at := strings.LastIndex(t.alias, "@"); at >= 0 {
		t.user, t.alias = t.alias[:at], t.alias[at+1:]
	}
	if host, port, err := net.SplitHostPort(t.alias); err == nil {
		t.alias = host
		if t.port, err = parsePort(port); err != nil {
			return nil, err
		}
	}
	if t.name = t.alias; t.name == "" {
		return nil, fmt.Errorf("%q names no host", hop)
	}
	return t, nil
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port from 1 to 65535", text)
	}
	return int(port), nil
}
