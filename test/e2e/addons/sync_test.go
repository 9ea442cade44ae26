//go:build e2e && linux

package addons

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/node/addonsync"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/spec"
	h "github.com/slipway/slipway/test/e2e/harness"
)

func withObjects(objects ...string) string {
	return bare + ", addons: [{content: " + strconv.Quote(strings.Join(objects, "\n---\n")) + "}]"
}

const (
	teamNamespace = "{apiVersion: v1, kind: Namespace, metadata: {name: team}}"
	// The plural is not the English one, so only the API server knows the path.
	gooseDefinition = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: geese.example.com}, spec: {group: example.com, scope: Namespaced,
  names: {kind: Goose, plural: geese}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}},
  {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}]}}`
	goose     = "{apiVersion: example.com/v1, kind: Goose, metadata: {name: first, namespace: team}}"
	goosePath = "/apis/example.com/v1/namespaces/team/geese/first"
	greeting  = `{apiVersion: v1, kind: ConfigMap, metadata: {name: greeting}, data: {text: "$HOME {{ 100% }}"}}`
)

func TestTheAgentsRound(t *testing.T) {
	if h.Enter(t, 0) == nil {
		return
	}
	s := &server{Client: bareAPIServer(t, spec.DefaultKubernetesVersion), version: spec.DefaultKubernetesVersion}
	for _, part := range []struct {
		name string
		test func(*testing.T, *server)
	}{{"manifests", usersObjects}, {"someone else's", foreignObjects}, {"an object that was there", olderObject}, {"a round that is cut short", cutShort},
		{"a changed class", changedClass}, {"nodes", followingNodes}, {"generations", olderGeneration}} {
		t.Run(part.name, func(t *testing.T) { part.test(t, s) })
	}
}

func usersObjects(t *testing.T, s *server) {
	const greetingPath, claimPath = "/api/v1/namespaces/default/configmaps/greeting", "/api/v1/namespaces/team/persistentvolumeclaims/data"
	const claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: team}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}"
	h.Eventually(t, "objects are applied whatever their order", func() error {
		if _, problems := s.sync(t, withObjects(goose, claim, greeting, gooseDefinition, teamNamespace)); problems != "" {
			return fmt.Errorf("%s", problems)
		}
		return nil
	})
	var before, after struct{ Metadata struct{ UID string } }
	h.Must(t, s.Get(t.Context(), goosePath, &before))
	s.sync(t, withObjects(strings.Replace(goose, "/v1", "/v2", 1), claim, greeting, gooseDefinition, teamNamespace))
	h.Must(t, s.Get(t.Context(), goosePath, &after))
	h.Equal(t, "the object under its next API version", after, before)

	_, problems := s.sync(t, withObjects(strings.Replace(goose, "/v1", "/v3", 1), greeting))
	h.Contains(t, problems, "no kind Goose in example.com/v3")
	h.Lacks(t, problems, "final")
	h.Equal(t, "a slip in an apiVersion leaves the object", s.has(t, goosePath), true)

	_, problems = s.sync(t, withObjects(
		"{apiVersion: v1, kind: Secret, metadata: {name: pin}, stringData: {pin: 86420135}}",
		"{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {prots: []}}",
		strings.Replace(greeting, " data:", " immutable: maybe, data:", 1),
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: later}}"))
	h.Contains(t, problems, "Secret pin", "Service web", "prots", "ConfigMap greeting")
	h.Equal(t, "problems that waiting does not mend", strings.Count(problems, `"final":true`), 3)
	h.Lacks(t, problems, "86420135")
	h.Equal(t, "an object after the bad ones is there", s.has(t, "/api/v1/namespaces/default/configmaps/later"), true)
	h.Equal(t, "an object whose new form is bad is there", s.has(t, greetingPath), true)

	s.sync(t, bare)
	for path, kept := range map[string]bool{greetingPath: false, goosePath: false, claimPath: true, "/api/v1/namespaces/team": true, "/apis/example.com/v1": true} {
		h.Equal(t, path+" is kept", s.has(t, path), kept)
	}
	var namespace struct{ Metadata kubeapi.Metadata }
	h.Must(t, s.Get(t.Context(), "/api/v1/namespaces/team", &namespace))
	h.Equal(t, "when the namespace was deleted", namespace.Metadata.DeletionTimestamp, "")
}

func foreignObjects(t *testing.T, s *server) {
	const account, deployment = "/api/v1/namespaces/kube-system/serviceaccounts/metrics-server", "/apis/apps/v1/namespaces/kube-system/deployments/metrics-server"
	const wanted = bare + ", metricsServer: {enabled: true}"
	h.Must(t, s.Create(t.Context(), "/api/v1/namespaces/kube-system/serviceaccounts", object{"metadata": object{"name": "metrics-server"}}, nil))
	_, problems := s.sync(t, wanted)
	h.Contains(t, problems, "ServiceAccount kube-system/metrics-server", `"foreign":true`)
	h.Equal(t, "a second metrics-server is there", s.has(t, deployment), false)
	s.sync(t, bare)
	h.Equal(t, "the chart's account is there", s.has(t, account), true)

	h.Must(t, s.Delete(t.Context(), account))
	_, problems = s.sync(t, wanted)
	h.Equal(t, "problems once it is gone", problems, "")
	h.Equal(t, "metrics-server is there", s.has(t, deployment), true)
}

func olderObject(t *testing.T, s *server) {
	const path = "/api/v1/namespaces/default/configmaps/older"
	h.Must(t, s.Create(t.Context(), "/api/v1/namespaces/default/configmaps", object{"metadata": object{"name": "older"}, "data": object{"a": "1"}}, nil))
	for range 2 {
		s.sync(t, withObjects("{apiVersion: v1, kind: ConfigMap, metadata: {name: older}, data: {b: '2'}}"))
	}
	s.sync(t, bare)
	var older kubeapi.ConfigMap
	h.Must(t, s.Get(t.Context(), path, &older))
	h.Equal(t, "its data and labels", fmt.Sprint(older.Data, older.Metadata.Labels), "map[a:1 b:2] map[]")
}

// cutAfter ends a context once an object has been written.
type cutAfter struct {
	path string
	cut  context.CancelFunc
}

func (c cutAfter) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodPatch && request.URL.Path == c.path {
		defer c.cut()
	}
	return asTester.RoundTrip(request)
}

func cutShort(t *testing.T, s *server) {
	const path = "/api/v1/namespaces/default/configmaps/greeting"
	ctx, cut := context.WithCancel(t.Context())
	defer cut()
	err := addonsync.Sync(ctx, kubeapi.New(&http.Client{Transport: cutAfter{path, cut}}, bareURL), "a", s.render(t, withObjects(greeting)))
	h.Equal(t, "the round failed, and made the object", err != nil && s.has(t, path), true)
	s.sync(t, bare)
	h.Equal(t, "the object is left", s.has(t, path), false)
}

func changedClass(t *testing.T, s *server) {
	s.sync(t, "localPath: {enabled: true, reclaimPolicy: Delete}")
	_, problems := s.sync(t, "localPath: {enabled: true, reclaimPolicy: Retain}")
	var class struct{ ReclaimPolicy string }
	h.Must(t, s.Get(t.Context(), "/apis/storage.k8s.io/v1/storageclasses/local-path", &class))
	h.Equal(t, "the policy, and the problems", class.ReclaimPolicy+problems, "Retain")
}

func followingNodes(t *testing.T, s *server) {
	look := func() string {
		s.sync(t, "localPath: {enabled: false}")
		var dns struct{ Spec struct{ Replicas int } }
		h.Must(t, s.Get(t.Context(), "/apis/apps/v1/namespaces/kube-system/deployments/coredns", &dns))
		text := fmt.Sprint(dns.Spec.Replicas, " replicas")
		for _, service := range []string{"etcd", "kube-scheduler", "kube-proxy"} {
			slices, _, err := kubeapi.List[struct{ Endpoints []any }](t.Context(), s.Client,
				"/apis/discovery.k8s.io/v1/namespaces/kube-system/endpointslices", "kubernetes.io/service-name="+service+"-metrics")
			h.Must(t, err)
			text += ", " + service
			for _, slice := range slices {
				text += fmt.Sprint(" ", len(slice.Endpoints))
			}
		}
		return text
	}
	h.Equal(t, "without nodes", look(), "2 replicas, etcd 1, kube-scheduler, kube-proxy")
	const nodes = 520
	for i := range nodes {
		node := object{"metadata": object{"name": fmt.Sprint("n", i)}, "status": object{"addresses": []object{{"type": "InternalIP", "address": fmt.Sprintf("10.0.%d.%d", i/250, i%250+1)}}}}
		if i < 3 {
			node["metadata"].(object)["labels"] = object{nodeapi.ControlPlaneLabel: ""}
		}
		h.Must(t, s.Create(t.Context(), kubeapi.Nodes, node, nil))
	}
	// A new Node has the taint not-ready.
	h.Equal(t, "with nodes that take no pod", look(), "2 replicas, etcd 1, kube-scheduler 3, kube-proxy 500 20")
	for i := range 40 {
		h.Must(t, s.Merge(t.Context(), fmt.Sprint(kubeapi.Nodes, "/n", i), object{"spec": object{"taints": nil}}))
		if i == 4 {
			h.Contains(t, look(), "5 replicas")
		}
	}
	h.Contains(t, look(), "33 replicas")
	for i := 40; i < nodes; i++ {
		h.Must(t, s.Delete(t.Context(), fmt.Sprint(kubeapi.Nodes, "/n", i)))
	}
	h.Equal(t, "with 40 nodes", look(), "3 replicas, etcd 1, kube-scheduler 3, kube-proxy 40")
}

func olderGeneration(t *testing.T, s *server) {
	older := s.render(t, withObjects(greeting))
	s.sync(t, bare)
	h.Must(t, addonsync.Sync(t.Context(), s.Client, "b", older))
	h.Equal(t, "an object of the older generation is there", s.has(t, "/api/v1/namespaces/default/configmaps/greeting"), false)
}
