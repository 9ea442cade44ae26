package lifecycle

import (
	"slices"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
)

// stage is a set of units that change together. On a running cluster, every host
// finishes one stage before any begins the next, as Kubernetes' rules on versions ask.
type stage int

const (
	// stageAlways is for the firewall, which is never held back.
	stageAlways stage = iota
	stageEtcd
	stageAPI
	stageControllers
	stageNode
)

func (s stage) String() string {
	return [...]string{"the firewall", "etcd", "the API server", "the controllers", "the node"}[s]
}

func stageOf(unit string) stage {
	switch unit {
	case nodeconfig.UnitFirewall:
		return stageAlways
	case nodeconfig.UnitEtcd:
		return stageEtcd
	case nodeconfig.UnitAPIServer:
		return stageAPI
	case nodeconfig.UnitControllerManager, nodeconfig.UnitScheduler, nodeconfig.UnitCloudController:
		return stageControllers
	}
	return stageNode
}

// waiting returns the units that have yet to start or restart, of those that pass a test.
func (h *host) waiting(test func(unit string) bool) []string {
	return slices.DeleteFunc(slices.Concat(h.plan.Start, h.plan.Restart), func(unit string) bool { return !test(unit) })
}

func (s stage) has(unit string) bool { return stageOf(unit) == s }

// pending reports whether a host has work in the stage, or work that an interrupted run did not check.
func (s stage) pending(h *host) bool {
	return len(h.waiting(s.has)) > 0 || h.plan.Trial == s.String() || s == stageNode && (h.cordoned || h.formerName != "")
}

// request returns what takes a host through the stage.
func (s stage) request(h *host) nodeapi.Apply {
	return nodeapi.Apply{Config: h.without(h.waiting(func(unit string) bool { return stageOf(unit) > s }))}
}

func (h *host) unit(name string) nodeapi.Unit {
	if i := slices.IndexFunc(h.config.Units, func(u nodeapi.Unit) bool { return u.Name == name }); i >= 0 {
		return h.config.Units[i]
	}
	return nodeapi.Unit{}
}

// interrupts reports whether a unit is running and must be restarted, and someone would notice.
func (h *host) interrupts(unit string) bool {
	return slices.Contains(h.plan.Restart, unit) && !h.unit(unit).Harmless
}

// without returns the part of the host's config that leaves the held units alone. It
// lacks them and their files, so it neither restarts them nor changes what they would
// start with after a reboot.
func (h *host) without(held []string) nodeapi.Config {
	config := h.config
	isHeld := func(unit nodeapi.Unit) bool { return slices.Contains(held, unit.Name) }
	theirs, needed := map[string]bool{}, map[string]bool{}
	for _, unit := range config.Units {
		for _, path := range append([]string{unit.Path()}, unit.Reads...) {
			theirs[path], needed[path] = theirs[path] || isHeld(unit), needed[path] || !isHeld(unit)
		}
	}
	// A file that others need too may change under a unit that does not run yet.
	for _, unit := range config.Units {
		if isHeld(unit) && slices.Contains(h.plan.Restart, unit.Name) {
			for _, path := range unit.Reads {
				needed[path] = false
			}
		}
	}
	// etcd mounts its volume with the agent's program, and starts before the agent does.
	if config.EtcdVolume != nil && slices.Contains(h.plan.Start, nodeconfig.UnitAgent) {
		needed[nodeapi.AgentPath] = true
	}
	// A new API server may be the only one, and the run reaches it with this certificate.
	if slices.Contains(h.plan.Start, nodeconfig.UnitAgent) && !slices.Contains(held, nodeconfig.UnitAPIServer) {
		needed[nodeapi.CertificatePath(nodeapi.AdminCertificate)] = true
	}
	left := func(path string) bool { return theirs[path] && !needed[path] }

	config.Partial = config.Partial || len(held) > 0
	config.Units = slices.DeleteFunc(slices.Clone(config.Units), isHeld)
	config.Files = slices.DeleteFunc(slices.Clone(config.Files), func(f nodeapi.File) bool { return left(f.Path) })
	config.Certificates = slices.DeleteFunc(slices.Clone(config.Certificates), func(c nodeapi.Certificate) bool {
		return left(nodeapi.CertificatePath(c.Name))
	})
	if runtime := config.Runtime; runtime != nil && slices.Contains(held, runtime.Unit) && slices.Contains(h.plan.Start, runtime.Unit) {
		config.Runtime = nil
		config.Assets = slices.DeleteFunc(slices.Clone(config.Assets), func(a nodeapi.Asset) bool { return a.Image != "" })
	}
	return config
}
