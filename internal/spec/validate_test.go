package spec

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

// fullConfig is valid, and sets every field of text.
func fullConfig() Config {
	ssh := func() SSH {
		return SSH{User: "admin", Port: 2222, PrivateKeyFile: "/keys/clé 1", Become: new(false),
			Bastion: &Bastion{Address: "gate_1", User: "jump", Port: 22, PrivateKeyFile: "/keys/gate"}}
	}
	return Config{
		Cluster: Cluster{Metadata: Metadata{Name: "demo.k8s.local", Labels: map[string]string{"team": "a"}}, Spec: ClusterSpec{
			CloudProvider: CloudMetal, KubernetesVersion: "1.33.4", PodCIDR: "10.1.0.0/16", ServiceClusterIPRange: "10.2.0.0/16",
			ClusterDNSDomain: "corp.local", AdditionalSANs: []string{"*.API.example.com", "fd00::1"},
			SysctlParameters:      []string{"net.ipv4.ip_local_port_range=1024 65000"},
			Networking:            Networking{Builtin: &BuiltinNetworking{CNIVersion: "1.9.1"}},
			KubeAPIServer:         KubeAPIServer{ServiceNodePortRange: "20000-30000"},
			KubeControllerManager: KubeControllerManager{NodeCIDRMaskSize: 25},
			Kubelet:               Kubelet{MaxPods: 100},
			KubeProxy:             KubeProxy{ProxyMode: "nftables"},
			KubeDNS:               KubeDNS{UpstreamNameservers: []string{"192.0.2.53:5353"}},
			Containerd:            Containerd{Version: "2.2.7", Runc: Runc{Version: "1.4.3"}},
			EtcdClusters:          []EtcdCluster{{Name: "main", Version: "3.6.14"}},
			Assets:                Assets{FileRepository: "https://mirror.example.com/k8s"},
			SSH:                   ssh(), Waive: []string{"spec.subnets"},
		}},
		Groups: []InstanceGroup{
			{Metadata: Metadata{Name: "masters", Labels: map[string]string{"team": "a"}}, Spec: InstanceGroupSpec{
				Role: GroupControlPlane, NodeLabels: map[string]string{"example.com/a": "b"}, Taints: []string{"a=:NoSchedule"},
				Hosts: []Host{{Name: "Rack7-B", Address: "198.51.100.7", NodeAddress: "10.8.0.7", AccessAddress: "10.9.0.7",
					Roles: []Role{RoleControlPlane, RoleEtcd}, NodeLabels: map[string]string{"c": "d"}, Taints: []string{"a:NoExecute"}, SSH: ssh()}},
			}},
			{Metadata: Metadata{Name: "nodes"}, Spec: InstanceGroupSpec{Role: GroupNode, Hosts: []Host{{Name: "w"}}}},
		},
	}
}

// editEachText calls visit for every stored text, with a function that changes it.
func editEachText(path string, value reflect.Value, visit func(path string, edit func(suffix string))) {
	if !value.IsValid() || value.IsZero() {
		return
	}
	switch value.Kind() {
	case reflect.String:
		visit(path, func(suffix string) { value.SetString(value.String() + suffix) })
	case reflect.Pointer:
		editEachText(path, value.Elem(), visit)
	case reflect.Slice:
		for i := range value.Len() {
			editEachText(path, value.Index(i), visit)
		}
	case reflect.Map:
		if entries, ok := value.Interface().(map[string]string); ok {
			visit(path+" key", func(suffix string) { entries["k"+suffix] = "v" })
			visit(path+" value", func(suffix string) { entries["k"] = "v" + suffix })
		}
	case reflect.Struct:
		for field, inner := range value.Fields() {
			// SetDefaults overwrites apiVersion and kind.
			if field.Tag.Get("json") != "-" && field.Name != "APIVersion" && field.Name != "Kind" {
				editEachText(path+"."+field.Name, inner, visit)
			}
		}
	}
}

func TestEveryTextIsGuarded(t *testing.T) {
	equal(t, fullConfig().Validate(), nil)
	for _, suffix := range []string{"\nx", "\x00", `"`, "'", "$(id)", "`", ";", " #", "\\", "{", "\u212a", "%i"} {
		for target, done := 0, false; !done; target++ {
			c, n := fullConfig(), 0
			done = true
			editEachText("", reflect.ValueOf(&c).Elem(), func(path string, edit func(string)) {
				if n++; n-1 != target {
					return
				}
				done = false
				staysLocal := strings.Contains(path, "File") || strings.HasSuffix(path, "Waive")
				if staysLocal && suffix[0] >= ' ' || strings.HasSuffix(path, "SysctlParameters") && suffix == "%i" {
					return
				}
				if edit(suffix); c.Validate() == nil {
					t.Errorf("%s accepts %q", path, suffix)
				}
			})
		}
	}
}

func TestValidate(t *testing.T) {
	type edit func(s *ClusterSpec, masters *InstanceGroupSpec, worker *Host)
	for want, change := range map[string]edit{
		`spec.cloudProvider: "gce" is not supported`: func(s *ClusterSpec, _ *InstanceGroupSpec, _ *Host) { s.CloudProvider = "gce" },
		"local makes its own machines":               func(s *ClusterSpec, _ *InstanceGroupSpec, _ *Host) { s.CloudProvider = CloudLocal },
		"version 1.37.0 is not supported":            func(s *ClusterSpec, _ *InstanceGroupSpec, _ *Host) { s.KubernetesVersion = "v1.37.0" },
		"version 2.33.0 is not supported":            func(s *ClusterSpec, _ *InstanceGroupSpec, _ *Host) { s.KubernetesVersion = "2.33.0" },
		"containerd 1.7.2 is not supported":          func(s *ClusterSpec, _ *InstanceGroupSpec, _ *Host) { s.Containerd.Version = "1.7.2" },
		"IPv4 only":                                  func(s *ClusterSpec, _ *InstanceGroupSpec, _ *Host) { s.PodCIDR = "fd00::/48" },
		"write 10.1.0.0/16":                          func(s *ClusterSpec, _ *InstanceGroupSpec, _ *Host) { s.PodCIDR = "10.1.0.1/16" },
		"overlaps the service range":                 func(s *ClusterSpec, _ *InstanceGroupSpec, _ *Host) { s.PodCIDR = "10.0.0.0/12" },
		"has room for 1 node":                        func(s *ClusterSpec, _ *InstanceGroupSpec, _ *Host) { s.PodCIDR = "10.1.0.0/25" },
		"smaller than the /25":                       func(s *ClusterSpec, _ *InstanceGroupSpec, _ *Host) { s.PodCIDR = "10.1.0.0/26" },
		"between a /12 and a /28":                    func(s *ClusterSpec, _ *InstanceGroupSpec, _ *Host) { s.ServiceClusterIPRange = "100.64.0.0/11" },
		"126 pods do not fit":                        func(s *ClusterSpec, _ *InstanceGroupSpec, _ *Host) { s.Kubelet.MaxPods = 126 },
		"back to itself":                             func(s *ClusterSpec, _ *InstanceGroupSpec, _ *Host) { s.KubeDNS.UpstreamNameservers[0] = "127.0.0.53" },
		"needs net.ipv4.ip_forward=1":                func(s *ClusterSpec, _ *InstanceGroupSpec, _ *Host) { s.SysctlParameters[0] = "net.ipv4.ip_forward=0" },
		"holds credentials": func(s *ClusterSpec, _ *InstanceGroupSpec, _ *Host) {
			s.Assets.FileRepository = "https://a:b@example.com"
		},
		"no control-plane machine":             func(_ *ClusterSpec, g *InstanceGroupSpec, _ *Host) { g.Hosts[0].Roles = []Role{RoleEtcd} },
		"no etcd machine":                      func(_ *ClusterSpec, g *InstanceGroupSpec, _ *Host) { g.Hosts[0].Roles = []Role{RoleControlPlane} },
		"a:NoExecute is given twice":           func(_ *ClusterSpec, g *InstanceGroupSpec, _ *Host) { g.Taints[0] = "a=b:NoExecute" },
		`same node name "rack7-b"`:             func(_ *ClusterSpec, _ *InstanceGroupSpec, h *Host) { h.Name = "rack7-b" },
		`same SSH address "198.51.100.7:2222"`: func(_ *ClusterSpec, _ *InstanceGroupSpec, h *Host) { h.Address = "198.51.100.7" },
		"same node address 10.8.0.7":           func(_ *ClusterSpec, _ *InstanceGroupSpec, h *Host) { h.NodeAddress = "10.8.0.7" },
		"nodes spec.hosts[0].address":          func(_ *ClusterSpec, _ *InstanceGroupSpec, h *Host) { h.Address = "-oProxyCommand" },
		`"10.0.0.256" is not an IP address`:    func(_ *ClusterSpec, _ *InstanceGroupSpec, h *Host) { h.Address = "10.0.0.256" },
		"65536 is not a port":                  func(_ *ClusterSpec, _ *InstanceGroupSpec, h *Host) { h.SSH.Port = 65536 },
	} {
		c := fullConfig()
		change(&c.Cluster.Spec, &c.Groups[0].Spec, &c.Groups[1].Spec.Hosts[0])
		wantError(t, c.Validate(), want)
	}
	wantError(t, NewLocal("demo", 0, -1).Validate(), "3 faults", "-1 is negative", "no control-plane")
}

func TestValidateName(t *testing.T) {
	equal(t, errors.Join(ValidateName("a"), ValidateName("1.k8s.local")), nil)
	for _, name := range []string{"", ".", "..", "a/b", "A", "-a", "a..b", "a\n", strings.Repeat("a", 64)} {
		if ValidateName(name) == nil {
			t.Errorf("%q is accepted", name)
		}
	}
}

func TestSetDefaults(t *testing.T) {
	original := fullConfig()
	original.Cluster.Spec.EtcdClusters[0].Version = "v3.6.14"
	c := original
	c.SetDefaults()
	equal(t, []any{c.Cluster.Spec.EtcdClusters[0].Version, *c.Groups[0].Spec.MaxSize}, []any{"3.6.14", 1})
	equal(t, []any{original.Cluster.Spec.EtcdClusters[0].Version, original.Groups[0].Kind}, []any{"v3.6.14", ""})
	again := c
	again.SetDefaults()
	equal(t, again, c)

	local := NewLocal("demo", 1, 0)
	local.SetDefaults()
	equal(t, []any{local.Cluster.Spec.KubernetesVersion, local.Cluster.Spec.PodCIDR, len(local.Groups)}, []any{"", "100.96.0.0/11", 1})
	equal(t, []int{Minor("v1.33.4"), Minor("1.30"), Minor("")}, []int{33, 30, 0})
}

func TestWarnings(t *testing.T) {
	equal(t, len(fullConfig().Warnings())+len(NewLocal("demo", 3, 2).Warnings()), 0)
	c := fullConfig()
	c.Groups[1].Spec.Hosts[0].Roles = []Role{RoleEtcd, RoleWorker}
	wantError(t, errors.New(strings.Join(c.Warnings(), "\n")), "etcd runs on a worker (w)", "even number")
	wantError(t, errors.New(strings.Join(NewLocal("demo", 1, 0).Warnings(), "\n")), "no worker")
}
