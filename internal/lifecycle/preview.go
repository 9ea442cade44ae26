package lifecycle

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// Preview is how a cluster differs from its spec. It holds no content of any file.
type Preview struct {
	Cluster           string `json:"cluster"`
	KubernetesVersion string `json:"kubernetesVersion"`
	// New says that the cluster has never run.
	New bool `json:"new"`
	// Cloud holds the changes to a cloud's resources, apart from the servers that must be drained first.
	Cloud []plan.Change `json:"cloud,omitempty"`
	// Price is what the new resources among those cost, where the cloud says so.
	Price *cloud.Price  `json:"price,omitempty"`
	Fleet *FleetPreview `json:"fleet,omitempty"`
	// Changes are those that belong to no one host.
	Changes []string      `json:"changes"`
	Hosts   []HostChanges `json:"hosts"`
	Notes   []string      `json:"notes,omitempty"`
	// Waiting names the hosts that a successful run left for a rolling update.
	Waiting []string `json:"waiting,omitempty"`
	// Context is the kubeconfig context that a successful run wrote.
	Context *Context `json:"context,omitempty"`
}

func newPreview(cluster string) *Preview {
	return &Preview{Cluster: cluster, Changes: []string{}, Hosts: []HostChanges{}}
}

// Action is what happens to a host.
type Action string

// The actions.
const (
	ActionNone    Action = "none"
	ActionCreate  Action = "create"
	ActionPrepare Action = "prepare"
	ActionUpdate  Action = "update"
	ActionReplace Action = "replace"
	ActionRemove  Action = "remove"
	// ActionSkip is for a host that the run was told to leave out, and
	// ActionUnlisted for a member that the spec no longer has.
	ActionSkip     Action = "skip"
	ActionUnlisted Action = "unlisted"
)

// HostChanges is how one host differs from its config.
type HostChanges struct {
	// Name is also the name of its Node.
	Name    string      `json:"name"`
	Address string      `json:"address"`
	Roles   []spec.Role `json:"roles"`
	Action  Action      `json:"action"`
	Changes []string    `json:"changes,omitempty"`
	Start   []string    `json:"start,omitempty"`
	Restart []string    `json:"restart,omitempty"`
	// Drain says that its pods are evicted first.
	Drain bool `json:"drain,omitempty"`
	// Causes are the fields of the spec that make it restart something.
	Causes []string `json:"causes,omitempty"`
	// Replace says why it gets a new server.
	Replace []plan.Difference `json:"replace,omitempty"`
}

// Changing reports whether the host is to be changed.
func (h HostChanges) Changing() bool {
	return !slices.Contains([]Action{ActionNone, ActionSkip, ActionUnlisted}, h.Action)
}

// HasChanges reports whether applying the spec changes anything.
func (p *Preview) HasChanges() bool {
	return len(p.Cloud)+len(p.Changes) > 0 || p.Fleet != nil && p.Fleet.FilesChanged || slices.ContainsFunc(p.Hosts, HostChanges.Changing)
}

// describeUnborn fills in the preview from the spec alone.
func (a *application) describeUnborn(listed []spec.Host) {
	if a.entry == nil {
		return
	}
	a.enlist(listed)
	a.describeCluster()
	for _, h := range a.where(func(h *host) bool { return h.listed }) {
		action := ActionCreate
		if h.wasStarted() {
			action = ActionNone
		}
		a.preview.Hosts = append(a.preview.Hosts, HostChanges{Name: h.Name, Address: h.NodeAddress, Roles: h.Roles, Action: action})
	}
	if !a.preview.New {
		a.preview.Notes = append(a.preview.Notes, "Changes within the machines are found once all of them run.")
	}
}

func (a *application) describeCluster() {
	p := a.preview
	p.KubernetesVersion, p.New = a.kubernetesVersion(a.config.Cluster.Spec), a.entry.Status.FirstQuorum.IsZero()
	if a.config.Cluster.Spec.Networking.Builtin != nil {
		p.Notes = append(p.Notes, noPolicyNote)
	}
	p.Notes = append(p.Notes, a.addonRemovals()...)
	if a.desired.Software.Custom {
		p.Notes = append(p.Notes, "The software comes from a custom mirror, whose hashes are not upstream's.")
	}
}

const noPolicyNote = "The built-in pod network does not enforce NetworkPolicy."

func (a *application) describeChanges(context.Context) error {
	a.describeCluster()
	p := a.preview
	if a.startsUpgrade() && !a.Hold && !a.PrepareOnly && a.restore == nil {
		p.Changes = append(p.Changes, "take a backup")
	}
	for _, h := range a.hosts {
		replaced := slices.ContainsFunc(p.Hosts, func(other HostChanges) bool { return other.Name == h.Name })
		if !replaced && (h.listed || h.leaving || h.wasStarted()) {
			p.Hosts = append(p.Hosts, a.describeHost(h))
		}
	}
	if a.Hold && !a.Execute && a.remove == nil && !p.New && slices.ContainsFunc(a.hosts, func(h *host) bool { return len(h.waiting(h.interrupts)) > 0 }) {
		p.Notes = append(p.Notes, "This command leaves the drains, and the restarts that interrupt something, to `slipway rolling-update cluster`.")
	}
	if unlisted := a.where((*host).wasStarted, func(h *host) bool { return !h.listed && !h.leaving }); len(unlisted) > 0 && !a.onCloud {
		p.Notes = append(p.Notes, fmt.Sprintf("The spec no longer lists %s. Such hosts stay in the cluster until --prune removes them.", names(unlisted)))
	} else if silent := filter(unlisted, (*host).isExisting, func(h *host) bool { return h.down != nil }); len(silent) > 0 {
		a.Display.Warn("the spec no longer lists %s, which stays a member while it does not answer; --prune forgets it without resetting it", names(silent))
	}
	if builtin := a.desired.Spec.Networking.Builtin; builtin != nil && builtin.WireGuard == "" && a.desired.KeepsVXLAN && a.desired.HasPublicNodes() {
		a.Display.Warn("pods' traffic goes between public addresses in clear; to encrypt it, let UDP port %d pass between the hosts, and set networking.builtin.wireGuard to Auto", nodeapi.PortWireGuard)
	}
	return nil
}

func (a *application) describeHost(h *host) HostChanges {
	changes := HostChanges{Name: h.Name, Address: h.Address, Roles: h.machine.Roles, Action: ActionNone}
	if h.machine.Address.IsValid() {
		changes.Address = h.machine.Address.String()
	}
	add := func(format string, args ...any) {
		changes.Changes = append(changes.Changes, fmt.Sprintf(format, args...))
	}
	switch s, _ := a.server(h.Name); {
	case h.isOutdated():
		return a.describeReplacement(s, h.outdated)
	case h.leaving:
		changes.Action, changes.Drain = ActionRemove, h.isNode() && h.wasStarted() && a.isItself(h)
		if h.isEtcd() {
			add("remove it from etcd")
		}
		switch {
		case a.isServer(h):
			add("delete its server and its node")
		case a.isItself(h):
			add("remove the cluster's software and data from it")
		default:
			add("forget it, without touching the machine; do not start that again as it is")
		}
		return changes
	case !h.listed:
		changes.Action = ActionUnlisted
		return changes
	case !h.chosen:
		changes.Action = ActionSkip
		return changes
	}
	if h.Existing && !h.isRunning() && !a.PrepareOnly {
		add("%s", existingNote)
	}
	if h.formerName != "" {
		add("register it as %s in place of %s", h.Name, h.formerName)
	}
	if !a.preview.New && a.restore == nil && a.lacksEtcdData(h) {
		add("add it to etcd")
	}
	for _, role := range slices.DeleteFunc(slices.Clone(h.machine.Roles), h.Has) {
		add("take the role %s from it", role)
	}
	if h.plan.Trial != "" || h.cordoned {
		add("finish what an interrupted run began")
	}
	if h.unregistered {
		add("register its Node again")
	}
	if h.cycled {
		roll := a.Roll
		roll.Force = roll.Force || a.forced
		changes.Changes = append(changes.Changes, roll.describe()...)
	}
	for _, program := range h.plan.MissingPrograms {
		add("install the package %s", program.Package)
	}
	for _, asset := range h.plan.MissingAssets {
		add("copy %s %s", asset.Component, asset.Version)
	}
	changes.Changes = append(changes.Changes, h.plan.Changes...)
	for _, certificate := range a.dueCertificates(h, h.config) {
		if h.plan.Certificates[certificate.Name] == "" {
			add("issue the certificate %s", certificate.Name)
		} else {
			add("renew the certificate %s: %v", certificate.Name, certificate.reason)
		}
	}
	if node, registered := a.nodes[h.Name]; registered {
		_, labels := nodePatch(node, h.labels(), h.taints())
		changes.Changes = append(changes.Changes, labels...)
	}
	changes.Start, changes.Restart = h.plan.Start, h.plan.Restart
	if h.isRunning() && !a.PrepareOnly && !a.narrow() && a.restore == nil {
		changes.Drain, changes.Causes = h.isNode() && !a.Roll.CloudOnly && (h.cycled || a.needsDrain(h)), a.causes(h)
	}
	switch {
	case len(changes.Changes)+len(changes.Start)+len(changes.Restart) == 0:
	case a.PrepareOnly:
		changes.Action = ActionPrepare
	case h.isRunning() && !a.preview.New:
		changes.Action = ActionUpdate
	default:
		changes.Action = ActionCreate
	}
	return changes
}
