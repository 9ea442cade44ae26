package spec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/spec/source"
)

// MaxHosts is the most machines that a cluster, or an inventory, may have.
const MaxHosts = 20_000

// Validate returns all faults of the Config at once, each with its field's path.
func (c Config) Validate() error { return Loaded{Config: c}.Validate() }

// Validate is Config.Validate with the file, line and name that the user wrote.
func (l Loaded) Validate() error {
	v := validator{Loaded: l, seen: map[string]bool{}}
	return v.run((*validator).everything)
}

func (v *validator) everything() {
	v.documents()
	v.cluster()
	v.groups()
	v.ranges()
	if v.Config.OnCloud() {
		v.cloud()
	}
}

func (v *validator) run(checks func(*validator)) error {
	v.Config.SetDefaults()
	checks(v)
	switch len(v.faults) {
	case 0:
		return nil
	case 1:
		return errors.New(v.faults[0])
	}
	return fmt.Errorf("%d faults:\n  %s", len(v.faults), strings.Join(v.faults, "\n  "))
}

// Check returns the refusals and the faults together, with no place named twice.
func (l Loaded) Check() error { return l.checkWith((*validator).everything) }

func (l Loaded) checkWith(checks func(*validator)) error {
	v := validator{Loaded: l, seen: map[string]bool{}, refused: map[source.Position]bool{}}
	for _, s := range l.Settings {
		if s.Status == Refused && s.Final && s.Line > 0 {
			v.refused[source.Position{File: s.File, Line: s.Line}] = true
		}
	}
	return errors.Join(l.Refusals(), v.run(checks))
}

type validator struct {
	Loaded
	faults []string
	// seen keeps a value that many hosts inherit from being reported for each.
	seen map[string]bool
	// refused has the lines that the report already refuses.
	refused map[source.Position]bool
	// storing leaves out the checks that a later document or edit may yet satisfy.
	storing bool
}

func (v *validator) check(path string, err error) {
	if err == nil {
		return
	}
	if origin, ok := v.origin(path); ok && v.refused[origin.Position] {
		return
	} else if ok {
		path = fmt.Sprintf("%s: %s", origin.Position, origin.nameOf(path))
	}
	if fault := fmt.Sprintf("%s: %v", path, err); !v.seen[fault] {
		v.seen[fault] = true
		v.faults = append(v.faults, fault)
	}
}

// nameOf falls back on the field's own path, which is what a manifest calls it.
func (o Origin) nameOf(path string) string {
	if o.Name != "" {
		return o.Name
	}
	return path
}

func (v *validator) failf(path, format string, args ...any) {
	v.check(path, fmt.Errorf(format, args...))
}

func (v *validator) each(path string, items []string, check func(string) error) {
	for i, item := range items {
		v.check(fmt.Sprintf("%s[%d]", path, i), check(item))
	}
}

func checkCloud(cloud string) error {
	switch cloud {
	case CloudMetal, CloudLocal, CloudOpenStack, CloudAWS, CloudHetzner:
		return nil
	case "":
		return errors.New("not set; use metal for hosts that you reach over SSH, aws, openstack, hetzner or local")
	}
	return fmt.Errorf("%q is not supported by this release; use metal for hosts that you reach over SSH, aws, openstack, hetzner or local", cloud)
}

func (v *validator) cluster() {
	s := v.Config.Cluster.Spec
	v.check("spec.cloudProvider", checkCloud(s.CloudProvider))
	if s.KubernetesVersion != "" {
		v.check("spec.kubernetesVersion", CheckKubernetesVersion(s.KubernetesVersion))
	}
	v.check("spec.containerd.version", checkVersion("containerd", s.Containerd.Version))
	v.check("spec.containerd.runc.version", checkVersion("runc", s.Containerd.Runc.Version))
	v.etcd()
	v.network()
	v.components()
	v.machineSettings("spec", s.SysctlParameters, s.FileAssets, s.Hooks)
	v.typed("spec", reflect.ValueOf(s), "")
	if lifetime := s.CertificateLifetime; lifetime.check() == nil && lifetime.Or(minCertificateLifetime) < minCertificateLifetime {
		v.failf("spec.certificateLifetime", "%s leaves no time to renew a certificate; use at least 2m", lifetime)
	}

	v.check("spec.clusterDNSDomain", checkSubdomain(s.ClusterDNSDomain))
	v.check("spec.assets.fileRepository", checkRepository(s.Assets.FileRepository))
	v.ssh("spec.ssh", s.SSH)
	if s.Local.Egress && s.CloudProvider != CloudLocal {
		v.failf("spec.local.egress", "applies to cloudProvider local only; remove it")
	}
	v.each("spec.waive", s.Waive, func(path string) error {
		if path == "" || path == "spec" || checkLocalPath(path) != nil {
			return fmt.Errorf("%q is not the path of a setting; copy one from the list of refusals", path)
		}
		return nil
	})
}

func (v *validator) etcd() {
	s, mains := v.Config.Cluster.Spec, 0
	v.backups(s.CloudProvider, "spec.backups.interval", s.Backups.Interval, "spec.backups.store", s.Backups.Store)
	for i, etcd := range s.EtcdClusters {
		path := fmt.Sprintf("spec.etcdClusters[%d]", i)
		if slices.Contains(otherEtcdClusters, etcd.Name) {
			continue
		}
		if mains++; mains > 1 || etcd.Name != mainEtcd {
			v.failf(path+".name", "Slipway runs one etcd cluster, called main; remove %q", etcd.Name)
		}
		v.check(path+".version", checkVersion("etcd", etcd.Version))
		v.backups(s.CloudProvider, path+".manager.backupInterval", etcd.Manager.BackupInterval, path+".backups.backupStore", etcd.Backups.BackupStore)
	}
	if policy := s.BackupPolicy(); policy.Retention.check() == nil && policy.Retention.Or(0) < policy.Interval.Or(minBackupInterval) {
		v.failf("spec.backups.retention", "%s is shorter than the interval, so there would be times with no backup; lengthen it", policy.Retention)
	}
}

func (v *validator) backups(cloud, intervalPath string, interval Duration, storePath, store string) {
	if interval.check() == nil && interval.Or(0) < minBackupInterval {
		v.failf(intervalPath, "%s is too short; use at least %s", interval, minBackupInterval)
	}
	v.optional(storePath, store, checkBackupStore)
	if strings.HasPrefix(store, "swift:") && cloud != CloudOpenStack {
		v.failf(storePath, "Swift is opened with the cloud credential of an OpenStack cluster, and this is none; use an s3:// or file:// store")
	}
}

func (v *validator) optional(path, value string, check func(string) error) {
	if value != "" {
		v.check(path, check(value))
	}
}

func (v *validator) ranges() {
	const (
		podPath     = "spec.podCIDR"
		servicePath = "spec.serviceClusterIPRange"
		maskPath    = "spec.kubeControllerManager.nodeCIDRMaskSize"
	)
	s := v.Config.Cluster.Spec
	pods, err := parseRange(s.PodCIDR)
	v.check(podPath, err)
	services, err := parseRange(s.ServiceClusterIPRange)
	v.check(servicePath, err)
	if services.IsValid() && (services.Bits() < 12 || services.Bits() > 28) {
		v.failf(servicePath, "the service range %s must be between a /12 and a /28", services)
	}
	if pods.Overlaps(services) {
		path := podPath
		if _, written := v.Origins[podPath]; !written {
			path = servicePath
		}
		v.failf(path, "the pod range %s overlaps the service range %s; move one of them", pods, services)
	}

	mask := s.KubeControllerManager.NodeCIDRMaskSize
	if mask < 8 || mask > 28 {
		v.failf(maskPath, "%d is not a usable prefix length for a node's pods; use 8 to 28", mask)
		return
	}
	for path, kubelet := range v.Config.kubelets() {
		// Calico gives a node further blocks as it needs them.
		if maxPods := kubelet.MaxPods; s.Networking.Builtin != nil && maxPods > podAddresses(mask) {
			v.failf(path+".maxPods", "%d pods do not fit a node's /%d, which has room for 1 to %d; change either", maxPods, mask, podAddresses(mask))
		}
	}
	if !pods.IsValid() {
		return
	}
	switch spare, nodes := mask-pods.Bits(), v.Config.census().nodes; {
	case spare < 0:
		v.failf(podPath, "the pod range %s is smaller than the /%d that each node gets; widen it", pods, mask)
	case spare > 16:
		v.failf(podPath, "the pod range %s holds more than 65536 blocks of /%d, which Kubernetes refuses; narrow it", pods, mask)
	case nodes > 1<<spare:
		v.failf(podPath, "the pod range %s has room for %s with a /%d each, but the cluster has %d; widen it", pods, count(1<<spare, "node"), mask, nodes)
	}
}

// podAddresses leaves out a block's first and last address, and the bridge's.
func podAddresses(mask int) int { return 1<<(32-mask) - 3 }
