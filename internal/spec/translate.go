package spec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/spec/source"
)

// revise changes the verdict on the settings at or below path.
func (d *decoder) revise(path string, status Status, reason string, final bool) {
	for i := range d.settings {
		if s := &d.settings[i]; s.Path == path || strings.HasPrefix(s.Path, path+".") || strings.HasPrefix(s.Path, path+"[") {
			s.Status, s.Reason, s.Final = status, reason, final
		}
	}
}

// translateCluster handles the fields whose meaning depends on their values.
func (d *decoder) translateCluster(cluster *Cluster, written *source.Node, dir string) {
	cluster.APIVersion = APIVersion
	s := &cluster.Spec
	waived := s.dropWaived()
	defer d.ignore("waived: the cluster goes without it", strings.Join(waived, " "))
	if err := checkCloud(s.CloudProvider); err != nil && s.CloudProvider != "" {
		d.revise("spec.cloudProvider", Refused, err.Error(), true)
	}
	if err := CheckKubernetesVersion(s.KubernetesVersion); err != nil && s.KubernetesVersion != "" {
		d.revise("spec.kubernetesVersion", Refused, err.Error(), true)
	}
	d.judgeVersion("spec.containerd.version", "containerd", s.Containerd.Version)
	d.judgeVersion("spec.containerd.runc.version", "runc", s.Containerd.Runc.Version)
	d.judgeBatch(s.RollingUpdate)
	if s.Networking.Calico == nil && slices.ContainsFunc(written.Get("networking").Entries, func(e source.Entry) bool { return e.Key == "canal" }) {
		s.Networking.Calico = &Calico{}
	}
	for _, entry := range written.Get("networking").Entries {
		path := "spec.networking." + entry.Key
		if row := d.schema.fields[path]; row.status == Translated && entry.Key != "canal" && s.Networking.Name() != NetworkBuiltin {
			d.revise(path, Ignored, s.Networking.Name()+" is chosen too, and wins", false)
		} else if row.status == Translated && len(entry.Value.Entries) > 0 {
			d.revise(path, Ignored, row.reason+", and does not take this option", false)
		}
	}
	switch d.cloud {
	case CloudOpenStack:
		d.judgeOpenStack(*cluster)
	case CloudAWS:
		d.judgeAWS(*cluster, written)
	case CloudHetzner:
		d.judgeHetzner(*s)
	default:
		d.judgeAccess(written)
	}
	if s.NonMasqueradeCIDR != "" {
		d.judgeRange(s)
	}
	d.judgeEtcd(s)
	d.judgeSwitchedOff(s)
	d.judgePlugin(*s, written.Get("networking").Get("cilium").Get("encryptionType").Text)
	d.judgeAddons(*s)
	d.readAddons(s.Addons, dir)
	for i := range s.Containerd.RegistryLogins {
		d.resolvePath(fmt.Sprintf("spec.containerd.registryLogins[%d].passwordFile", i), &s.Containerd.RegistryLogins[i].PasswordFile, dir)
	}
	d.resolveKeys("spec.ssh", &s.SSH, dir)
	if !strings.Contains(s.Assets.FileRepository, "://") {
		d.resolvePath("spec.assets.fileRepository", &s.Assets.FileRepository, dir)
	}
}

func (d *decoder) judgeAccess(written *source.Node) {
	for key := range strings.FieldsSeq(accessKeys) {
		if slices.ContainsFunc(written.Get(key).Items, func(item *source.Node) bool { return item.Text == "0.0.0.0/0" }) {
			d.revise("spec."+key, Ignored, "allows every address, and Slipway does not filter this port", false)
		}
	}
}

func (d *decoder) judgeVersion(path, component, version string) {
	if err := checkVersion(component, trimV(version)); err != nil {
		d.revise(path, Refused, err.Error(), true)
	}
}

func (d *decoder) judgeBatch(policy RollingUpdate) {
	if !slices.Contains([]string{CloudOpenStack, CloudAWS, CloudHetzner}, d.cloud) && (policy.MaxUnavailable == "0" || policy.MaxUnavailable == "0%") {
		d.revise("spec.rollingUpdate.maxUnavailable", Translated, "machines are updated in place, so one at a time is unavailable", false)
	}
}

func (d *decoder) judgeRange(s *ClusterSpec) {
	const path = "spec.nonMasqueradeCIDR"
	if _, _, err := splitRange(s.NonMasqueradeCIDR); err != nil {
		d.revise(path, Refused, err.Error(), false)
		return
	}
	if s.PodCIDR != "" && s.ServiceClusterIPRange != "" {
		d.revise(path, Ignored, "podCIDR and serviceClusterIPRange are both set", false)
	}
	for derived, value := range map[string]string{"spec.podCIDR": s.PodCIDR, "spec.serviceClusterIPRange": s.ServiceClusterIPRange} {
		if value == "" {
			d.origins[derived] = Origin{d.origins[path].Position, path}
		}
	}
}

// otherEtcdClusters are those that kOps runs beside main.
var otherEtcdClusters = []string{"events", "leases", "cilium"}

func (d *decoder) judgeEtcd(s *ClusterSpec) {
	// Each costs a pass over all settings.
	if len(s.EtcdClusters) > 10 {
		d.faults = append(d.faults, d.origins["spec.etcdClusters"].Errorf("spec.etcdClusters: lists %d clusters, and Slipway runs one; keep main", len(s.EtcdClusters)))
		return
	}
	for i, etcd := range s.EtcdClusters {
		path := fmt.Sprintf("spec.etcdClusters[%d]", i)
		other := slices.Contains(otherEtcdClusters, etcd.Name)
		if other {
			d.revise(path, Ignored, "Slipway runs one etcd cluster, main, which holds everything", false)
		}
		if s.CloudProvider == CloudAWS {
			d.judgeEtcdOnAWS(path, etcd)
		}
		if other {
			continue
		}
		d.judgeVersion(path+".version", "etcd", etcd.Version)
		for key, hidden := range map[string]bool{
			".backups.backupStore":         s.Backups.Store != "",
			".manager.backupInterval":      s.Backups.Interval != "",
			".manager.backupRetentionDays": s.Backups.Retention != "",
		} {
			if hidden {
				d.revise(path+key, Ignored, "spec.backups sets this too, and wins", false)
			}
		}
	}
}

// judgeSwitchedOff keeps the options of a feature that is off from counting as applied.
func (d *decoder) judgeSwitchedOff(s *ClusterSpec) {
	if !s.KubeDNS.NodeLocalDNS.Enabled {
		for _, key := range []string{"localIP", "forwardToKubeDNS"} {
			d.revise("spec.kubeDNS.nodeLocalDNS."+key, Ignored, "nodeLocalDNS is not enabled", false)
		}
	}
	if s.KubeProxy.ProxyMode != ProxyIPVS {
		for _, key := range d.schema.keys["spec.kubeProxy"] {
			if strings.HasPrefix(key, "ipvs") {
				d.revise("spec.kubeProxy."+key, Ignored, "proxyMode is not ipvs", false)
			}
		}
	}
}

func (d *decoder) translateGroup(group *InstanceGroup, dir string) {
	group.APIVersion = APIVersion
	group.Spec.Role, _ = ParseGroupRole(string(group.Spec.Role))
	switch {
	case strings.EqualFold(string(group.Spec.Role), "apiserver"):
		d.revise("spec.role", Refused, "this release runs API servers on control-plane machines only; remove the group", true)
	case d.cloud == CloudOpenStack:
		d.judgeOpenStackGroup(*group)
	case d.cloud == CloudAWS:
		d.judgeAWSGroup(*group)
	case d.cloud == CloudHetzner:
		d.translateHetznerGroup(group)
	case group.Spec.Role == GroupBastion:
		d.revise("spec.role", Refused, "this release creates bastions on a cloud only; remove the group, and name an existing jump host in spec.ssh.bastion", true)
	}
	d.judgeBatch(group.Spec.RollingUpdate)
	d.revise("metadata.labels."+clusterLabel, Applied, "", false)
	for i := range group.Spec.Hosts {
		d.resolveKeys(fmt.Sprintf("spec.hosts[%d].ssh", i), &group.Spec.Hosts[i].SSH, dir)
	}
}

func (d *decoder) resolveKeys(path string, ssh *SSH, dir string) {
	d.resolvePath(path+".privateKeyFile", &ssh.PrivateKeyFile, dir)
	if ssh.Bastion != nil {
		d.resolvePath(path+".bastion.privateKeyFile", &ssh.Bastion.PrivateKeyFile, dir)
	}
}

// resolvePath makes a path absolute, since the stored spec is used from other folders later.
func (d *decoder) resolvePath(path string, value *string, dir string) {
	if *value == "" {
		return
	}
	absolute, err := source.AbsolutePath(*value, dir)
	if err != nil {
		d.faults = append(d.faults, d.origins[path].Errorf("%s: %w", path, err))
	}
	*value = absolute
}
