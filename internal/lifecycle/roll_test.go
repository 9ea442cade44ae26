package lifecycle

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/etcdapi"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/preflight"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/state"
)

// member returns a chosen, started host. Roles holds c, e and w.
func member(name, group, roles string) *host {
	h := &host{Host: spec.Host{Name: name, Group: group}, listed: true, chosen: true, member: &state.Member{Started: true}, facts: &preflight.Facts{}}
	for _, letter := range roles {
		h.Roles = append(h.Roles, map[rune]spec.Role{'c': spec.RoleControlPlane, 'e': spec.RoleEtcd, 'w': spec.RoleWorker}[letter])
	}
	h.machine.Roles = h.Roles
	return h
}

func TestBatchesRespectGroupsAndQuorum(t *testing.T) {
	a := &application{run: &run{hosts: []*host{
		member("a", "nodes", "ew"), member("b", "nodes", "ew"), member("c", "nodes", "w"), member("cp1", "cp", "ce"), member("cp2", "cp", "cew"),
		member("d", "gpu", "w"), member("e", "nodes", "w"), member("f", "nodes", "w"), member("g", "nodes", "w"),
	}}}
	a.config.Cluster.Spec.RollingUpdate.MaxUnavailable = "50%"
	var got []string
	for _, batch := range a.batches(a.hosts, true) {
		got = append(got, names(batch))
	}
	if want := []string{"cp1", "cp2", "a, c, e", "b, f, g", "d"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHeldUnitsKeepTheirFiles(t *testing.T) {
	server := nodeapi.Unit{Name: "kube-apiserver", Reads: []string{"/shared", "/server"}}
	kubelet := nodeapi.Unit{Name: "kubelet", Reads: []string{"/shared", nodeapi.CertificatePath("kubelet")}}
	h := &host{config: nodeapi.Config{
		Units:        []nodeapi.Unit{server, kubelet},
		Files:        []nodeapi.File{{Path: "/shared"}, {Path: "/server"}, {Path: "/nobody"}, {Path: kubelet.Path()}},
		Certificates: []nodeapi.Certificate{{Name: "kubelet"}},
	}}
	for want, plan := range map[string]nodeapi.Plan{
		"true 1 0 /server /nobody":                            {Restart: []string{"kube-apiserver", "kubelet"}},
		"true 1 0 /shared /server /nobody":                    {Start: []string{"kube-apiserver", "kubelet"}},
		"false 2 1 /shared /server /nobody " + kubelet.Path(): {Restart: []string{"kube-apiserver"}},
	} {
		h.plan = plan
		config := stageAPI.request(h).Config
		got := fmt.Sprint(config.Partial, len(config.Units), len(config.Certificates))
		for _, file := range config.Files {
			got += " " + file.Path
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestANewAPIServerCanBeAskedBeforeItsAgentStarts(t *testing.T) {
	h := &host{plan: nodeapi.Plan{Start: []string{"kube-apiserver", "slipway-node"}}, config: nodeapi.Config{
		Units:        []nodeapi.Unit{{Name: "kube-apiserver"}, {Name: "slipway-node", Reads: []string{nodeapi.CertificatePath(nodeapi.AdminCertificate)}}},
		Certificates: []nodeapi.Certificate{{Name: nodeapi.AdminCertificate}},
	}}
	if config := stageAPI.request(h).Config; len(config.Units) != 1 || len(config.Certificates) != 1 {
		t.Errorf("%+v", config)
	}
}

func TestMembersMatchByWholeAddress(t *testing.T) {
	at := func(id, name, address string) etcdapi.Member {
		return etcdapi.Member{ID: id, Name: name, PeerURLs: []string{"https://" + address + ":2380"}}
	}
	h := member("a", "", "e")
	h.machine.PeerAddress = netip.MustParseAddr("10.8.0.4")
	others := []etcdapi.Member{at("41", "ab", "10.8.0.41"), at("42", "aa", "10.8.0.42")}
	for _, c := range []struct {
		more   []etcdapi.Member
		strict bool
		want   string
	}{
		{nil, false, "none"},
		{[]etcdapi.Member{at("4", "a", "10.8.0.4")}, true, "4"},
		{[]etcdapi.Member{at("4", "", "10.8.0.4")}, true, "4"},
		{[]etcdapi.Member{at("4", "a", "10.8.1.9")}, false, "4"},
		{[]etcdapi.Member{at("4", "successor", "10.8.0.4")}, false, "4"},
		{[]etcdapi.Member{at("4", "successor", "10.8.0.4")}, true, "none"},
		{[]etcdapi.Member{at("4", "b", "10.8.0.4"), at("9", "a", "10.8.1.9")}, false, "error"},
	} {
		got := "none"
		if own, err := memberOf(h, slices.Concat(others, c.more), c.strict); err != nil {
			got = "error"
		} else if own != nil {
			got = own.ID
		}
		if got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestVersionRules(t *testing.T) {
	for _, c := range []struct{ server, kubelet, target, want string }{
		{"1.33.4", "1.33.4", "1.34.3", ""},
		{"1.33.4", "1.33.4", "1.33.10", ""},
		{"1.34.3", "1.33.4", "1.34.3", ""},
		{"1.33.10", "1.33.10", "1.33.4", "cannot be downgraded"},
		{"1.32.3", "1.32.3", "1.36.3", "in turn: 1.33.4, 1.34.3, 1.35.x, 1.36.3"},
		{"1.35.7", "1.32.3", "1.36.3", "too old"},
	} {
		a := &application{run: &run{hosts: []*host{member("cp", "", "ce"), member("w", "", "w")}}}
		a.hosts[0].versions, a.hosts[1].versions = map[string]string{"kube-apiserver": c.server}, map[string]string{"kubelet": c.kubelet}
		a.desired.Spec.KubernetesVersion = c.target
		if err := a.refuseBadVersions(); (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestOlderSlipwayKeepsNewerAgents(t *testing.T) {
	// Versions are stored without their v.
	agent := func(version string) assets.Selection {
		return assets.Selection{Assets: []assets.Asset{{Component: assets.Agent, Version: version}}}
	}
	for own, refused := range map[string]bool{"1.9.0": true, "1.10.0": false, "1.10.0+dirty": false, "1.11.0": false, "0.0.0-20270101000000-0123456789ab": false, "dev": false} {
		a := &application{run: &run{entry: &state.Entry{Status: state.Status{Software: agent("1.10.0")}}}}
		a.desired.Software = agent(own)
		if err := a.refuseAgentDowngrade(); (err != nil) != refused {
			t.Errorf("%s: %v", own, err)
		}
		if a.AllowDowngrade = true; a.refuseAgentDowngrade() != nil {
			t.Errorf("%s is refused in spite of the flag", own)
		}
	}
}

func TestRemovedAPIs(t *testing.T) {
	const metrics = `# TYPE apiserver_requested_deprecated_apis gauge
apiserver_requested_deprecated_apis{group="",removed_release="",resource="endpoints",subresource="",version="v1"} 1
apiserver_requested_deprecated_apis{group="admissionregistration.k8s.io",removed_release="1.34",resource="validatingadmissionpolicies",subresource="",version="v1beta1"} 1
apiserver_requested_deprecated_apis{group="networking.k8s.io",removed_release="1.37",resource="ipaddresses",subresource="",version="v1beta1"} 1
`
	if got := removedAPIs(metrics, "1.34.3"); !slices.Equal(got, []string{"admissionregistration.k8s.io/v1beta1 validatingadmissionpolicies"}) {
		t.Error(got)
	}
	if got := removedAPIs(metrics, "1.33.4"); got != nil {
		t.Error(got)
	}
}

func TestEachChangedFieldIsUndoneAlone(t *testing.T) {
	was := spec.ClusterSpec{AdditionalSANs: []string{"a"}, Kubelet: spec.Kubelet{MaxPods: 50}}
	is := spec.ClusterSpec{Kubelet: spec.Kubelet{MaxPods: 60}, KubeProxy: spec.KubeProxy{ProxyMode: "nftables"}}
	undone := undoEach(was, is)
	if got := slices.Sorted(maps.Keys(undone)); !slices.Equal(got, []string{"spec.additionalSans", "spec.kubeProxy.proxyMode", "spec.kubelet.maxPods"}) {
		t.Fatal(got)
	}
	if s := undone["spec.kubelet.maxPods"]; s.Kubelet.MaxPods != 50 || s.KubeProxy.ProxyMode != "nftables" || s.AdditionalSANs != nil {
		t.Errorf("%+v", s)
	}
}

func TestChooseByGroup(t *testing.T) {
	var hosts []spec.Host
	for _, h := range []*host{member("cp", "control-plane", "cew"), member("a", "nodes", "w"), member("b", "gpu", "w")} {
		hosts = append(hosts, h.Host)
	}
	for _, c := range []struct {
		groups, roles []string
		want          string
	}{
		{nil, []string{"Master"}, "[cp]"}, {nil, []string{"node"}, "[a b]"}, {[]string{"gpu", "control-plane"}, []string{"node"}, "[b]"},
		{[]string{}, nil, "choose no host"}, {nil, []string{}, "choose no host"}, {[]string{"gpus"}, nil, `no host is in a group "gpus"`}, {nil, []string{"nodes"}, "not a role"},
	} {
		if got, err := ChooseByGroup(hosts, c.groups, c.roles); !strings.Contains(fmt.Sprint(got, err), c.want) {
			t.Errorf("%+v: %v, %v", c, got, err)
		}
	}
}
