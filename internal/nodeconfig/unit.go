package nodeconfig

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway/slipway/internal/nodeapi"
)

// Names of the units. Those of upstream's programs are the ones that operators know.
const (
	UnitAgent             = "slipway-node"
	UnitBalancer          = "slipway-balancer"
	UnitFirewall          = "slipway-firewall"
	UnitWireGuard         = "slipway-wireguard"
	UnitVLAN              = "slipway-vlan"
	UnitCloudController   = "slipway-cloud-controller"
	UnitEtcd              = "etcd"
	UnitAPIServer         = "kube-apiserver"
	UnitControllerManager = "kube-controller-manager"
	UnitScheduler         = "kube-scheduler"
	UnitKubelet           = "kubelet"
	UnitProxy             = "kube-proxy"
)

const generatedNotice = "# Written by Slipway, which replaces changes made here.\n"

type service struct {
	nodeapi.Unit
	description string
	command     []string
	// after lists units that start first and are pulled in; their failure stops nothing.
	after []string
	// unitLines and serviceLines are further lines of the two sections.
	unitLines, serviceLines []string
	oneshot                 bool
}

// service adds a unit. It restarts when any file that its command names changes.
func (b *builder) service(s service) {
	for _, argument := range s.command {
		if _, value, isFlag := strings.Cut(argument, "="); isFlag && strings.HasPrefix(value, nodeapi.ConfigDir+"/") {
			s.Reads = append(s.Reads, value)
		}
	}
	for _, line := range s.serviceLines {
		if file, ok := strings.CutPrefix(line, environmentFile+nodeapi.ConfigDir); ok {
			s.Reads = append(s.Reads, nodeapi.ConfigDir+file)
		}
	}
	slices.Sort(s.Reads)
	s.Reads = slices.Compact(s.Reads)

	lines := []string{"[Unit]", "Description=" + s.description}
	if !s.oneshot {
		after := []string{"network-online.target"}
		for _, name := range s.after {
			after = append(after, name+".service")
		}
		lines = append(lines, "Wants="+strings.Join(after, " "), "After="+strings.Join(after, " "))
	}
	lines = append(lines, "StartLimitIntervalSec=0")
	lines = append(lines, s.unitLines...)
	lines = append(lines, "", "[Service]", "ExecStart="+commandLine(s.command, " \\\n  "))
	if s.oneshot {
		lines = append(lines, "Type=oneshot", "RemainAfterExit=yes")
	} else {
		lines = append(lines, "Restart=always", "RestartSec=2", "OOMScoreAdjust=-999")
	}
	lines = append(lines, s.serviceLines...)
	lines = append(lines, "", "[Install]", "WantedBy=multi-user.target", "")

	b.file(s.Path(), 0o644, generatedNotice+strings.Join(lines, "\n"))
	b.config.Units = append(b.config.Units, s.Unit)
}

var plainArgument = regexp.MustCompile(`^[A-Za-z0-9_./:=,+-]+$`)

// commandLine quotes arguments so that systemd passes each on as it is.
func commandLine(arguments []string, separator string) string {
	quoted := make([]string, len(arguments))
	for i, argument := range arguments {
		quoted[i] = argument
		if !plainArgument.MatchString(argument) {
			quoted[i] = strings.NewReplacer("%", "%%", "$", "$$").Replace(strconv.Quote(argument))
		}
	}
	return strings.Join(quoted, separator)
}

// flags are the options of a command, without their dashes.
type flags map[string]any

func (f flags) command(program string) []string {
	var arguments []string
	for name, value := range f {
		arguments = append(arguments, fmt.Sprintf("--%s=%v", name, value))
	}
	slices.Sort(arguments)
	return append([]string{program}, arguments...)
}
