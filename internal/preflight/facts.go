// Package preflight learns what a host is like and finds what would make a
// cluster on it fail, before anything is changed.
//
// Within Slipway it may import spec, machine, nodeapi, nodeconfig and problem.
package preflight

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/nodeapi"
)

//go:embed facts.sh
var factsScript string

// Runner runs a command as root on a host.
type Runner interface {
	Run(ctx context.Context, stdin io.Reader, argv ...string) ([]byte, error)
}

// Facts are what a host says of itself.
type Facts struct {
	// Identity is empty unless a cluster of Slipway's has claimed the host.
	Identity nodeapi.Identity
	// LockHolder describes the command that is changing the host, if one is.
	LockHolder string
	// Agents are the paths of the agents that the host has, the one in use first.
	Agents []string

	osRelease map[string]string
	arch      string
	glibc     string
	// instance is the same for two logins only if they lead to one running machine.
	instance     string
	memoryMiB    int
	capabilities uint64
	// softwareMiB and dataMiB are free under /opt and /var/lib.
	softwareMiB, dataMiB int
	// clockOffset is the host's time less the operator's, give or take clockDoubt.
	clockOffset, clockDoubt time.Duration

	addresses []address
	routes    []route
	listeners []listener
	// login is the connection that the facts came through.
	login login
	// nameservers holds each resolver file's entries.
	nameservers map[string][]netip.Addr

	programs, flags, missingModules, clusterFiles []string
	// firewalld holds the default zone, then the output of --get-active-zones.
	firewalld []string
}

// HasEtcdData reports whether etcd has ever run on the host's disk.
func (f *Facts) HasEtcdData() bool { return f.has("etcd-data") }

// HasEtcdMount reports whether etcd's folder is a mount. While a volume is not
// mounted, HasEtcdData says nothing about it.
func (f *Facts) HasEtcdMount() bool { return f.has("etcd-mount") }

// SetEtcdData corrects HasEtcdData with what is known of a volume.
func (f *Facts) SetEtcdData(has bool) {
	if f.flags = slices.DeleteFunc(slices.Clone(f.flags), func(flag string) bool { return flag == "etcd-data" }); has {
		f.flags = append(f.flags, "etcd-data")
	}
}

// IsBooting reports whether cloud-init has begun its work, and not finished it.
func (f *Facts) IsBooting() bool { return f.has("cloud-init-running") }

// HasProgram reports whether one of the programs that a node needs is installed.
func (f *Facts) HasProgram(name string) bool { return slices.Contains(f.programs, name) }

func (f *Facts) has(flag string) bool { return slices.Contains(f.flags, flag) }

// Gather reads a host's facts with one command, which needs only a shell.
func Gather(ctx context.Context, host Runner) (*Facts, error) {
	const limit = time.Minute
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the host did not describe itself in %s; a mount may hang", limit))
	defer cancel()
	before := time.Now()
	output, err := host.Run(ctx, strings.NewReader("{\n"+factsScript+"} </dev/null\n"), "sh", "-s")
	if err != nil {
		return nil, err
	}
	return parse(string(output), before, time.Now())
}

func splitSections(output string) map[string][]string {
	sections := map[string][]string{}
	var name string
	for line := range strings.Lines(output) {
		line = strings.TrimRight(line, "\r\n")
		if next, ok := strings.CutPrefix(line, "@@ "); ok {
			name, sections[next] = next, []string{}
		} else if line != "" {
			sections[name] = append(sections[name], line)
		}
	}
	return sections
}

// parse reads the script's output. The script ran between the two times.
func parse(output string, before, after time.Time) (*Facts, error) {
	sections := splitSections(output)
	text := func(name string) string { return strings.Join(sections[name], " ") }
	seconds, err := strconv.ParseFloat(text("time"), 64)
	if _, whole := sections["end"]; !whole || err != nil {
		return nil, errors.New("the host's description of itself is incomplete; it must be a Linux machine with GNU coreutils")
	}
	doubt := after.Sub(before) / 2
	f := &Facts{
		LockHolder: text("lock"), Agents: sections["agents"],
		osRelease: map[string]string{}, arch: text("arch"), glibc: strings.TrimPrefix(text("glibc"), "glibc "), instance: text("instance"),
		clockOffset: time.UnixMilli(int64(seconds * 1000)).Sub(before.Add(doubt)), clockDoubt: doubt,
		addresses: parseAddresses(sections["addresses"]), routes: parseRoutes(sections["routes"]),
		listeners: parseListeners(sections["listeners"]), login: parseLogin(text("login")), nameservers: map[string][]netip.Addr{},
		programs: sections["programs"], flags: sections["flags"], missingModules: sections["modules"],
		clusterFiles: sections["cluster-files"], firewalld: sections["firewalld"],
	}
	if f.has("agent") {
		f.Agents = slices.Insert(f.Agents, 0, nodeapi.AgentPath)
	}
	if identity := text("identity"); identity != "" {
		if err := json.Unmarshal([]byte(identity), &f.Identity); err != nil {
			return nil, fmt.Errorf("%s is damaged: %w", nodeapi.IdentityPath, err)
		}
		if f.Identity.Format > nodeapi.Format {
			return nil, fmt.Errorf("a newer Slipway set the host up (format %d); use that version", f.Identity.Format)
		}
	}
	for _, line := range sections["os-release"] {
		key, value, _ := strings.Cut(line, "=")
		f.osRelease[key] = strings.Trim(value, `"'`)
	}
	status := strings.Fields(text("status"))
	f.memoryMiB = number(wordAfter(status, "MemTotal:")) >> 10
	f.capabilities, _ = strconv.ParseUint(wordAfter(status, "CapBnd:"), 16, 64) // without it, none are assumed
	if disks := sections["disks"]; len(disks) >= 3 {
		f.softwareMiB, f.dataMiB = freeMiB(disks[len(disks)-2]), freeMiB(disks[len(disks)-1])
	}
	for _, file := range resolverFiles {
		f.nameservers[file] = parseNameservers(sections[file])
	}
	return f, nil
}

// number returns 0 for what is no number, which every check takes as too little.
func number(text string) int {
	value, _ := strconv.Atoi(text)
	return value
}

func wordAfter(words []string, word string) string {
	if i := slices.Index(words, word); i >= 0 && i+1 < len(words) {
		return words[i+1]
	}
	return ""
}

func freeMiB(dfLine string) int {
	words := strings.Fields(dfLine)
	if i := slices.IndexFunc(words, func(w string) bool { return strings.HasSuffix(w, "%") }); i > 0 {
		return number(words[i-1]) >> 10
	}
	return 0
}
