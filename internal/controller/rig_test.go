package controller_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	k8sschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	cloudapi "k8s.io/cloud-provider/api"
	"k8s.io/klog/v2"

	"github.com/slipway/slipway/internal/controller"
	"github.com/slipway/slipway/internal/controller/hetzner"
	"github.com/slipway/slipway/test/lab/hetznerfake"
)

func TestMain(m *testing.M) {
	if os.Getenv("VERBOSE") == "" {
		slog.SetDefault(slog.New(slog.DiscardHandler))
		klog.SetSlogLogger(slog.Default())
	}
	// One of these paces errors by a time of the real clock, which lies in the simulated one's future.
	utilruntime.ErrorHandlers = nil
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type document = map[string]any

// rig runs the whole controller against the stand-in for Hetzner and client-go's for Kubernetes, on a simulated clock.
type rig struct {
	*testing.T
	*hetznerfake.Fake
	kube *fake.Clientset
	stop func()
}

func simulate(t *testing.T, test func(*rig)) {
	cloud := must(hetznerfake.New(cmp.Or(os.Getenv("LAB_HETZNER_OPENAPI"), "../../../shared/data/hetzner/openapi.json")))
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, Fake: cloud, stop: func() {}, kube: fake.NewClientset(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "kube-system", UID: "cluster-1"}})}
		r.actAsAnAPIServer()
		r.setSecret("token", hetznerfake.Token, "robot_user", hetznerfake.RobotUser, "robot_password", hetznerfake.RobotPassword)
		defer func() { r.stop() }()
		test(r)
		r.equal("breaches of the API's description", strings.Join(r.Breaches(), "\n"), "")
	})
}

// versioned gives each write a resource version. Without one an informer takes a change for a resync, and may not pass it on.
type versioned struct {
	clienttesting.ObjectTracker
	last atomic.Int64
}

func (v *versioned) stamp(object runtime.Object) runtime.Object {
	object.(metav1.Object).SetResourceVersion(fmt.Sprint(v.last.Add(1)))
	return object
}

func (v *versioned) Update(resource k8sschema.GroupVersionResource, object runtime.Object, namespace string, options ...metav1.UpdateOptions) error {
	return v.ObjectTracker.Update(resource, v.stamp(object), namespace, options...)
}

func (v *versioned) Patch(resource k8sschema.GroupVersionResource, object runtime.Object, namespace string, options ...metav1.PatchOptions) error {
	return v.ObjectTracker.Patch(resource, v.stamp(object), namespace, options...)
}

// actAsAnAPIServer adds three things that client-go's stand-in lacks.
func (r *rig) actAsAnAPIServer() {
	r.kube.PrependReactor("*", "*", clienttesting.ObjectReaction(&versioned{ObjectTracker: r.kube.Tracker()}))
	r.kube.PrependReactor("create", "events", func(action clienttesting.Action) (bool, runtime.Object, error) {
		event := action.(clienttesting.CreateAction).GetObject().(*v1.Event).DeepCopy()
		event.Name += rand.Text() // A name holds the time, which stands still here.
		return true, event, r.kube.Tracker().Create(action.GetResource(), event, event.Namespace)
	})
	r.kube.PrependReactor("patch", "services", func(action clienttesting.Action) (bool, runtime.Object, error) {
		found, err := r.kube.Tracker().Get(action.GetResource(), action.GetNamespace(), action.(clienttesting.PatchAction).GetName())
		if service, _ := found.(*v1.Service); err == nil && service.DeletionTimestamp != nil && len(service.Finalizers) == 0 {
			return true, nil, apierrors.NewNotFound(action.GetResource().GroupResource(), service.Name)
		}
		return false, nil, nil
	})
}

// RoundTrip needs no socket, on which the simulated clock would stand still.
func (r *rig) RoundTrip(request *http.Request) (response *http.Response, err error) {
	defer func() {
		if cut := recover(); cut != nil && cut != any(http.ErrAbortHandler) {
			panic(cut)
		} else if cut != nil {
			err = io.ErrUnexpectedEOF
		}
	}()
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	served, recorder := request.Clone(request.Context()), httptest.NewRecorder()
	served.Body = cmp.Or[io.ReadCloser](served.Body, http.NoBody)
	recorder.Header().Set("Date", time.Now().UTC().Format(http.TimeFormat))
	r.ServeHTTP(recorder, served)
	response = recorder.Result()
	response.Request = request
	return response, nil
}

// wired leads a config's requests to the rig.
type wired struct {
	controller.Config
	rig *rig
}

func (w wired) Open(cluster controller.Cluster) controller.Cloud {
	cluster.Meter = func(string, http.RoundTripper) http.RoundTripper { return w.rig }
	return w.Config.Open(cluster)
}

// start replaces the controller that runs, if one does.
func (r *rig) start(arguments ...string) {
	r.stop()
	provider := controller.Provider{Names: hetzner.Provider.Names, Read: func(source controller.Source) (controller.Config, error) {
		source.Getenv = func(name string) string {
			return map[string]string{"HCLOUD_ENDPOINT": "http://hetzner.invalid/v1", "HROBOT_ENDPOINT": "http://hetzner.invalid/robot"}[name]
		}
		config, err := hetzner.Provider.Read(source)
		return wired{config, r}, err
	}}
	ctx, cancel := context.WithCancel(context.Background())
	r.stop = func() {
		cancel()
		time.Sleep(time.Second)
	}
	go func() {
		if err := controller.Lead(ctx, r.kube, provider, []string{"hcloud"}, arguments...); err != nil {
			r.Error(err)
		}
	}()
	r.pass(5 * time.Second)
}

func (r *rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// setSecret changes keys, each followed by its value.
func (r *rig) setSecret(pairs ...string) {
	secrets := r.kube.CoreV1().Secrets("kube-system")
	secret, err := secrets.Get(r.Context(), "hcloud", metav1.GetOptions{})
	if err != nil {
		secret = must(secrets.Create(r.Context(), &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "hcloud"}, Data: map[string][]byte{"token": nil}}, metav1.CreateOptions{}))
	}
	for pair := range slices.Chunk(pairs, 2) {
		secret.Data[pair[0]] = []byte(pair[1])
	}
	must(secrets.Update(r.Context(), secret, metav1.UpdateOptions{}))
}

// call is someone at the console. It returns the reply.
func (r *rig) call(method, path string, body any) []byte {
	r.Helper()
	var content []byte
	if body != nil {
		content = must(json.Marshal(body))
	}
	request := must(http.NewRequest(method, "http://hetzner.invalid/v1/"+path, bytes.NewReader(content)))
	request.Header = http.Header{"Authorization": {"Bearer " + hetznerfake.SecondToken}, "Content-Type": {"application/json"}}
	response, err := r.RoundTrip(request)
	must(0, err)
	defer response.Body.Close()
	reply := must(io.ReadAll(response.Body))
	if response.StatusCode >= http.StatusMultipleChoices {
		r.Fatalf("%s %s: %s", method, path, reply)
	}
	if method != http.MethodGet {
		time.Sleep(time.Second)
	}
	return reply
}

func decode[T any](content []byte) (value T) {
	must(0, json.Unmarshal(content, &value))
	return value
}

func (r *rig) addServer(name string, more document) schema.Server {
	body := document{"name": name, "server_type": "cx23", "image": "debian-12", "location": "hel1"}
	for key, value := range more {
		body[key] = value
	}
	id := decode[schema.ServerCreateResponse](r.call(http.MethodPost, "servers", body)).Server.ID
	return decode[schema.ServerGetResponse](r.call(http.MethodGet, fmt.Sprint("servers/", id), nil)).Server
}

// addNetwork also names it in the Secret.
func (r *rig) addNetwork() []int64 {
	r.setSecret("network", "inner")
	return []int64{decode[schema.NetworkCreateResponse](r.call(http.MethodPost, "networks", document{"name": "inner", "ip_range": "10.0.0.0/8", "subnets": []document{
		{"type": "cloud", "ip_range": "10.0.0.0/24", "network_zone": "eu-central"},
		{"type": "vswitch", "ip_range": "10.0.1.0/24", "network_zone": "eu-central", "vswitch_id": hetznerfake.VSwitchID},
	}})).Network.ID}
}

func (r *rig) balancers() []schema.LoadBalancer {
	return decode[schema.LoadBalancerListResponse](r.call(http.MethodGet, "load_balancers", nil)).LoadBalancers
}

// takeRequests returns those since its last call that pass a test.
func (r *rig) takeRequests(test func(hetznerfake.Request) bool) []hetznerfake.Request {
	defer r.Reset()
	return slices.DeleteFunc(r.Requests(), func(request hetznerfake.Request) bool { return !test(request) })
}

var uninitialized = v1.Taint{Key: cloudapi.TaintExternalCloudProvider, Value: "true", Effect: v1.TaintEffectNoSchedule}

// addNode registers a Ready one, as a kubelet with --cloud-provider=external does.
func (r *rig) addNode(name, providerID string, changes ...func(*v1.Node)) {
	node := &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID("node-" + name), Labels: map[string]string{}, Annotations: map[string]string{}},
		Spec:       v1.NodeSpec{ProviderID: providerID, Taints: []v1.Taint{uninitialized}},
		Status:     v1.NodeStatus{Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}}},
	}
	for _, change := range changes {
		change(node)
	}
	must(r.kube.CoreV1().Nodes().Create(r.Context(), node, metav1.CreateOptions{}))
}

// addCloudNodes returns the IDs of the servers node-1 and so on.
func (r *rig) addCloudNodes(count int, more document) (ids []int64) {
	for i := range count {
		ids = append(ids, r.addServer(fmt.Sprint("node-", i+1), more).ID)
		r.addNode(fmt.Sprint("node-", i+1), "")
	}
	return ids
}

func nodeIP(address string) func(*v1.Node) {
	return func(node *v1.Node) { node.Annotations[cloudapi.AnnotationAlphaProvidedIPAddr] = address }
}

func notReady(node *v1.Node) {
	node.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionUnknown}}
}

// node returns nil for one that is gone.
func (r *rig) node(name string) *v1.Node {
	node, err := r.kube.CoreV1().Nodes().Get(r.Context(), name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return node
}

func (r *rig) changeNode(name string, change func(*v1.Node)) {
	node := r.node(name)
	change(node)
	must(r.kube.CoreV1().Nodes().Update(r.Context(), node, metav1.UpdateOptions{}))
}

func (r *rig) nodeNames() string {
	var names []string
	for _, node := range must(r.kube.CoreV1().Nodes().List(r.Context(), metav1.ListOptions{})).Items {
		names = append(names, node.Name)
	}
	return strings.Join(slices.Sorted(slices.Values(names)), " ")
}

// describe gives a Node's provider ID, type, region, zone, addresses and taints.
func (r *rig) describe(name string) string {
	node := r.node(name)
	words := []string{node.Spec.ProviderID, node.Labels[v1.LabelInstanceTypeStable], node.Labels[v1.LabelTopologyRegion], node.Labels[v1.LabelTopologyZone]}
	for _, a := range node.Status.Addresses {
		if a.Type != v1.NodeHostName {
			words = append(words, string(a.Type)+"="+a.Address)
		}
	}
	for _, taint := range node.Spec.Taints {
		words = append(words, taint.Key[strings.Index(taint.Key, "/"):])
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

// annotate takes names without their prefix, each followed by its value. The value - removes one.
func annotate(pairs ...string) func(*v1.Service) {
	return func(service *v1.Service) {
		for pair := range slices.Chunk(pairs, 2) {
			key := "load-balancer.hetzner.cloud/" + pair[0]
			if service.Annotations[key] = pair[1]; pair[1] == "-" {
				delete(service.Annotations, key)
			}
		}
	}
}

func (r *rig) addService(name string, changes ...func(*v1.Service)) {
	service := &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "web", UID: types.UID("uid-" + name), Annotations: map[string]string{"team": "web"}},
		Spec:       v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer, Ports: []v1.ServicePort{{Port: 80, NodePort: 30080, Protocol: v1.ProtocolTCP}}},
	}
	for _, change := range changes {
		change(service)
	}
	must(r.kube.CoreV1().Services("web").Create(r.Context(), service, metav1.CreateOptions{}))
	r.pass(20 * time.Second)
}

func (r *rig) service(name string) *v1.Service {
	return must(r.kube.CoreV1().Services("web").Get(r.Context(), name, metav1.GetOptions{}))
}

func (r *rig) changeService(name string, change func(*v1.Service)) {
	service := r.service(name)
	change(service)
	must(r.kube.CoreV1().Services("web").Update(r.Context(), service, metav1.UpdateOptions{}))
	r.pass(20 * time.Second)
}

// terminate does what an API server does for the deletion of a Service with a finalizer.
func terminate(service *v1.Service) { service.DeletionTimestamp = new(metav1.Now()) }

// ingress is that of the Service front.
func (r *rig) ingress() string {
	var words []string
	for _, in := range r.service("front").Status.LoadBalancer.Ingress {
		words = append(words, in.IP+in.Hostname)
	}
	return strings.Join(words, " ")
}

// warned fails unless one warning about the object has all the parts.
func (r *rig) warned(name string, parts ...string) {
	r.Helper()
	var said []error
	for _, event := range must(r.kube.CoreV1().Events("").List(r.Context(), metav1.ListOptions{})).Items {
		if event.InvolvedObject.Name == name && event.Type == v1.EventTypeWarning {
			if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(event.Message, part) }) {
				return
			}
			said = append(said, errors.New(event.Message))
		}
	}
	r.Errorf("no warning about %s has %q; there are:\n%v", name, parts, errors.Join(said...))
}

func (r *rig) equal(what string, got, want any) {
	r.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.Errorf("%s: got %v, want %v", what, got, want)
	}
}
