package openstack

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway/slipway/internal/controller"
	"github.com/slipway/slipway/test/lab/openstackfake"
)

// These tests are for what the lab's real OpenStack cannot show; test/e2e/openstack has the rest.

type rig struct {
	*openstackfake.Fake
	cloud   controller.Cloud
	request *controller.Request
	// intercept, if set, may answer in the cloud's place.
	intercept func(http.ResponseWriter, *http.Request) bool
}

func newRig(t *testing.T, settings string) *rig {
	r := &rig{Fake: openstackfake.New()}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if r.intercept == nil || !r.intercept(w, request) {
			r.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(server.Close)
	id, address := r.AddServer("a")
	r.request = &controller.Request{
		Annotate: map[string]string{}, Warn: func(_, format string, args ...any) { t.Logf(format, args...) },
		Nodes: []*v1.Node{{Spec: v1.NodeSpec{ProviderID: "openstack:///" + id}, Status: v1.NodeStatus{Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: address}}}}},
		Service: &v1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: "web", Name: "front", UID: "uid", Annotations: map[string]string{}},
			Spec:       v1.ServiceSpec{Ports: []v1.ServicePort{{Protocol: v1.ProtocolTCP, Port: 80, NodePort: 30080}}},
		},
	}
	c := must(parse(strings.Replace(login, "https://cloud.example.com:5000", server.URL+"/identity", 1) + "[LoadBalancer]\n" + settings))
	r.cloud = c.Open(controller.Cluster{ID: "one", Name: "prod", Meter: controller.Meter, Nodes: func() []*v1.Node { return r.request.Nodes }})
	return r
}

func (r *rig) ensure(t *testing.T) error {
	_, err := r.cloud.EnsureBalancer(t.Context(), r.request)
	return err
}

func (r *rig) show(collection, field string) (values []string) {
	for _, thing := range r.All(collection) {
		values = append(values, fmt.Sprint(thing[field]))
	}
	return slices.Sorted(slices.Values(values))
}

func TestOVN(t *testing.T) {
	r := newRig(t, "lb-provider=ovn\nlb-method=ROUND_ROBIN")
	service := r.request.Service
	service.Spec.ExternalTrafficPolicy, service.Spec.HealthCheckNodePort = v1.ServiceExternalTrafficPolicyLocal, 30999
	must(0, r.ensure(t))
	equal(t, "its parts", [][]string{r.show("pools", "lb_algorithm"), r.show("healthmonitors", "type")}, "[[SOURCE_IP_PORT] [TCP]]")
	equal(t, "whom the nodes admit", r.show("security-group-rules", "remote_ip_prefix"), "[0.0.0.0/0]")

	service.Spec.LoadBalancerSourceRanges, service.Spec.SessionAffinity = []string{"192.0.2.0/24"}, v1.ServiceAffinityClientIP
	must(0, r.ensure(t))
	equal(t, "with affinity", r.show("pools", "lb_algorithm"), "[SOURCE_IP]")
	equal(t, "with source ranges", r.show("security-group-rules", "remote_ip_prefix"), "[10.0.0.0/16 192.0.2.0/24]")

	service.Spec.LoadBalancerSourceRanges, service.Annotations[internalAnnotation] = nil, "true"
	must(0, r.ensure(t))
	equal(t, "for an internal one", r.show("security-group-rules", "remote_ip_prefix"), "[10.0.0.0/16 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16]")

	service.Annotations[annotationPrefix+"proxy-protocol"] = "true"
	equal(t, "the PROXY protocol is refused", strings.Contains(fmt.Sprint(r.ensure(t)), "only forwards packets"), true)
	must(0, r.cloud.DeleteBalancer(t.Context(), r.request))
	equal(t, "what is left", len(r.All("loadbalancers"))+len(r.All("floatingips"))+len(r.All("security-groups")), 0)
}

func TestACloudWithoutSecurityGroups(t *testing.T) {
	r := newRig(t, "")
	r.intercept = func(w http.ResponseWriter, request *http.Request) bool {
		lacks := strings.Contains(request.URL.Path, "security-group")
		if lacks {
			http.NotFound(w, request)
		}
		return lacks
	}
	must(0, r.ensure(t))
	equal(t, "floating IPs", len(r.All("floatingips")), 1)
	must(0, r.cloud.DeleteBalancer(t.Context(), r.request))
	equal(t, "what is left", len(r.All("loadbalancers"))+len(r.All("floatingips")), 0)
}

func TestAServiceCanGoFromACloudWithoutOctavia(t *testing.T) {
	r := newRig(t, "")
	r.intercept = func(w http.ResponseWriter, request *http.Request) bool {
		recorder := httptest.NewRecorder()
		r.ServeHTTP(recorder, request)
		maps.Copy(w.Header(), recorder.Header())
		w.WriteHeader(recorder.Code)
		fmt.Fprint(w, strings.ReplaceAll(recorder.Body.String(), "load-balancer", "other"))
		return true
	}
	equal(t, "the reason names Octavia", strings.Contains(fmt.Sprint(r.ensure(t)), "Octavia"), true)
	must(0, r.cloud.DeleteBalancer(t.Context(), r.request))
}

func TestOnlyNovasOwnWordMakesAServerAbsent(t *testing.T) {
	r := newRig(t, "")
	gone := &v1.Node{Spec: v1.NodeSpec{ProviderID: "openstack:///0a0a"}}
	isAbsent := func(freshness controller.Freshness) bool {
		_, err := r.cloud.Server(t.Context(), gone, freshness)
		return errors.As(err, new(*controller.Absent))
	}
	equal(t, "by Nova", isAbsent(controller.Exact), true)
	for _, status := range []int{http.StatusOK, http.StatusUnauthorized, http.StatusNotFound, http.StatusServiceUnavailable} {
		r.intercept = func(w http.ResponseWriter, request *http.Request) bool {
			toNova := strings.HasPrefix(request.URL.Path, "/compute")
			if toNova {
				http.Error(w, `{"itemNotFound": {"message": "The resource could not be found."}}`, status)
			}
			return toNova
		}
		equal(t, fmt.Sprint("with ", status), isAbsent(controller.Exact) || isAbsent(controller.Recent), false)
	}
}

func TestAddressesFollowNetworking(t *testing.T) {
	var s server
	must(0, json.Unmarshal([]byte(`{"accessIPv4": "192.0.2.9", "addresses": {"public": [{"addr": "192.0.2.1"}], "storage": [{"addr": "10.9.0.1"}],
		"inner": [{"addr": "192.0.2.2", "OS-EXT-IPS:type": "floating"}, {"addr": "10.0.0.1"}, {"addr": "2001:db8::1"}, {"addr": "10.1.0.1"}]}}`), &s))
	c := must(parse(login + "[Networking]\npublic-network-name=public\ninternal-network-name=inner\nipv6-support-disabled=true\naddress-sort-order=10.1.0.0/16"))
	addresses, others := c.open(controller.Cluster{}).addressesOf(s)
	equal(t, "addresses", addresses, "[{InternalIP 10.1.0.1} {InternalIP 10.0.0.1} {ExternalIP 192.0.2.2} {ExternalIP 192.0.2.1} {ExternalIP 192.0.2.9}]")
	equal(t, "others", others, "[10.9.0.1]")
}
