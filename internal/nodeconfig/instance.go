package nodeconfig

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/spec"
)

// Instance is what a machine that configures itself finds out, and its recipe cannot say.
type Instance struct {
	Machine machine.Machine
	Folder  pull.Folder
	// ControlPlane holds the addresses of the control plane's machines, by name.
	ControlPlane map[string]netip.Addr
	// Keys and APIBalancer, the load balancer's DNS name, are for the control plane alone.
	Keys        pki.Keys
	APIBalancer string
}

// For returns the whole config of one of the group's machines.
func (r Recipe) For(instance Instance) nodeapi.Config {
	m := instance.Machine
	m.Roles, m.Server.Group = r.Roles, r.Group
	cluster := Cluster{
		ID: r.ClusterID, Name: r.ClusterName, Spec: r.Spec, Software: r.Software, Machines: []machine.Machine{m},
		Keys: instance.Keys, APINames: []string{"api." + r.ClusterName}, pull: &instance.Folder,
	}
	if !r.IsControlPlane() {
		cluster.Keys = pki.Keys{Authorities: map[string][]pki.KeyPair{pki.KubernetesCA: {{Certificate: r.CA}}}}
	}
	cluster.Keys.RegistryPasswords = r.RegistryPasswords
	if instance.APIBalancer != "" {
		cluster.APINames = append(cluster.APINames, strings.ToLower(instance.APIBalancer))
	}
	for name, address := range instance.ControlPlane {
		if name != m.Name {
			cluster.Machines = append(cluster.Machines, machine.Machine{Name: name, Roles: spec.GroupControlPlane.Roles(), Address: address, PeerAddress: address})
		}
	}
	slices.SortFunc(cluster.Machines, func(a, b machine.Machine) int { return strings.Compare(a.Name, b.Name) })

	config := For(cluster, m, r.Taints)
	if r.IsControlPlane() {
		config.Programs = append(config.Programs, nodeapi.Program{Name: VolumeProgram, Package: "e2fsprogs", Environment: config.Programs[0].Environment})
	}
	return config
}

// WorkerCertificates returns what a worker of this name and address may have. No setting changes that.
func WorkerCertificates(name string, address netip.Addr) []nodeapi.Certificate {
	const anyRange = "192.0.2.0/24"
	recipe := Recipe{Roles: spec.GroupNode.Roles(), Spec: spec.ClusterSpec{PodCIDR: anyRange, ServiceClusterIPRange: anyRange}}
	return recipe.For(Instance{Machine: machine.Machine{Name: name, Address: address, PeerAddress: address}}).Certificates
}

// gate returns the lines that keep a unit from starting until the agent has made a file.
func (b *builder) gate(file string) []string {
	if b.pull == nil {
		return nil
	}
	return []string{"ConditionPathExists=" + file}
}
