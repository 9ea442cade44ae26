//go:build e2e && linux

package openstack

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway/slipway/internal/controller"
	"github.com/slipway/slipway/internal/controller/openstack"
	h "github.com/slipway/slipway/test/e2e/harness"
)

// driver calls the controller's part for OpenStack as its loops would, with no Kubernetes and servers that boot nothing.
type driver struct {
	*labNetwork
	controller.Cloud
	nodes    []*v1.Node
	warnings []string
	// wanted holds the Services that have not been deleted.
	wanted map[types.UID]bool
	// afterWrite, if set, can lose the reply to a write.
	afterWrite func() error
}

func newDriver(t *testing.T) *driver {
	t.Parallel()
	d := &driver{labNetwork: newLabNetwork(t), wanted: map[types.UID]bool{}}
	d.addNode(t, "a", "10.0.0.11")
	d.open(t, "one", d.cloudConf(""))
	return d
}

// addNode gives the Node no provider ID.
func (d *driver) addNode(t *testing.T, name, address string) (serverID string) {
	port := post(t, d.Neutron, "ports", "port", object{"network_id": d.network, "security_groups": []string{d.group}, "fixed_ips": []object{{"ip_address": address}}})
	serverID = post(t, d.Nova, "servers", "server", object{
		"name": name, "imageRef": labOffer(t, d.Glance, "images", "images", inertImage).text("id"), "flavorRef": labOffer(t, d.Nova, "flavors", "flavors", smallFlavor).text("id"),
		"networks": []object{{"port": port.text("id")}}, "availability_zone": mainZone,
	}).text("id")
	awaitField(t, d.Nova, "servers/"+serverID, "server", "status", "ACTIVE")
	d.nodes = append(d.nodes, &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Now()}, Status: v1.NodeStatus{Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: address}}},
	})
	return serverID
}

type roundTrip func(*http.Request) (*http.Response, error)

func (f roundTrip) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// open starts a new controller, for a cluster named prod.
func (d *driver) open(t *testing.T, clusterID, conf string) {
	config, err := openstack.Provider.Read(controller.Source{Secret: map[string]string{"cloud.conf": conf}, Getenv: func(string) string { return "" }})
	h.Must(t, err)
	d.Cloud = config.Open(controller.Cluster{
		ID: clusterID, Name: "prod", Nodes: func() []*v1.Node { return d.nodes }, Wants: func(uid types.UID) bool { return d.wanted[uid] },
		Meter: func(_ string, next http.RoundTripper) http.RoundTripper {
			return roundTrip(func(r *http.Request) (*http.Response, error) {
				response, err := next.RoundTrip(r)
				if err == nil && r.Method != http.MethodGet && d.afterWrite != nil {
					if err := d.afterWrite(); err != nil {
						return nil, errors.Join(err, response.Body.Close())
					}
				}
				return response, err
			})
		},
	})
}

// newService takes annotations without their prefix, each followed by its value.
func newService(name string, port int32, pairs ...string) *v1.Service {
	s := &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "web", Name: name, UID: types.UID(randomText()), Annotations: map[string]string{}},
		Spec:       v1.ServiceSpec{Ports: []v1.ServicePort{{Protocol: v1.ProtocolTCP, Port: port, NodePort: 30000 + port}}},
	}
	annotate(s, pairs...)
	return s
}

func annotate(s *v1.Service, pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		s.Annotations["loadbalancer.openstack.org/"+pair[0]] = pair[1]
	}
}

func (d *driver) request(s *v1.Service) *controller.Request {
	return &controller.Request{Service: s, Nodes: d.nodes, Annotate: map[string]string{}, Warn: func(_, format string, args ...any) {
		d.warnings = append(d.warnings, fmt.Sprintf(format, args...))
	}}
}

// try writes the outcome into the Service.
func (d *driver) try(ctx context.Context, s *v1.Service) error {
	request := d.request(s)
	d.wanted[s.UID] = true
	status, err := d.EnsureBalancer(ctx, request)
	if err == nil {
		s.Status.LoadBalancer = *status
		maps.Copy(s.Annotations, request.Annotate)
	}
	return err
}

// ensure returns the address, having shown that a resync then finds nothing to do.
func (d *driver) ensure(t *testing.T, s *v1.Service) string {
	t.Helper()
	h.Must(t, d.try(t.Context(), s))
	look := d.request(s)
	look.View = &controller.View{}
	status, err := d.EnsureBalancer(t.Context(), look)
	h.Must(t, err)
	h.Equal(t, "the status at a resync", status.String(), s.Status.LoadBalancer.String())
	return status.Ingress[0].IP + status.Ingress[0].Hostname
}

func (d *driver) refuses(t *testing.T, s *v1.Service, parts ...string) {
	t.Helper()
	h.Contains(t, fmt.Sprint(d.try(t.Context(), s)), parts...)
}

func (d *driver) remove(t *testing.T, s *v1.Service) {
	t.Helper()
	delete(d.wanted, s.UID)
	h.Must(t, d.DeleteBalancer(t.Context(), d.request(s)))
}

// show prints some fields of everything in a collection of Octavia's or Neutron's, in sorted lines.
func (d *driver) show(t *testing.T, path string, fields ...string) string {
	t.Helper()
	client, key := d.Neutron, strings.ReplaceAll(strings.Split(path, "?")[0], "-", "_")
	if strings.HasPrefix(path, "lbaas/") {
		client, key = d.Octavia, key[strings.LastIndex(key, "/")+1:]
	}
	var lines []string
	for _, thing := range listAll(t, client, path, key) {
		var words []string
		for _, field := range fields {
			words = append(words, thing.text(strings.Split(field, ".")...))
		}
		lines = append(lines, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
	}
	return strings.Join(slices.Sorted(slices.Values(lines)), "; ")
}

// members shows those of the pool with a protocol.
func (d *driver) members(t *testing.T, protocol string) string {
	t.Helper()
	return d.show(t, "lbaas/pools/"+d.show(t, "lbaas/pools?protocol="+protocol, "id")+"/members", "name", "address", "protocol_port", "monitor_port")
}
