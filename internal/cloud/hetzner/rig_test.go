package hetzner

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/hetzner/api"
	"github.com/slipway/slipway/internal/cloud/hetzner/robot"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/test/lab/hetznerfake"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const manifest = `apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: demo}
spec:
  cloudProvider: hetzner
  networkCIDR: 10.0.0.0/16
  api: {loadBalancer: {type: Public}}
  kubernetesApiAccess: [0.0.0.0/0]
  sshAccess: [192.0.2.0/24]
  subnets: [{name: a, zone: fsn1}, {name: b, zone: hel1}]
  #cluster
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: cp}
spec: {role: Master, minSize: 3}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: nodes}
spec: {role: Node, subnets: [a], minSize: 2}
#groups`

// withoutNetwork is a pair for the manifest.
var withoutNetwork = []string{"networkCIDR: 10.0.0.0/16", ""}

func hostsGroup(hosts string) string {
	return "---\n{apiVersion: kops/v1alpha2, kind: InstanceGroup, metadata: {name: big}, spec: {role: Node, hosts: [" + hosts + "]}}"
}

// project is a fake Hetzner of one test's own.
type project struct {
	*hetznerfake.Fake
	t   *testing.T
	url string
	// user makes calls as someone at the console would.
	user *api.Client
}

func newProject(t *testing.T) *project {
	t.Parallel()
	p := &project{t: t, Fake: must(hetznerfake.New(cmp.Or(os.Getenv("LAB_HETZNER_OPENAPI"), "../../../../shared/data/hetzner/openapi.json")))}
	if !p.Validates() {
		t.Log("the API's description is absent, so no request is checked against it")
	}
	p.set(hetznerfake.Options{})
	server := httptest.NewServer(p.Fake)
	p.url, p.user = server.URL, api.New(server.URL+"/v1", hetznerfake.SecondToken, plan.OrSilent(nil))
	t.Cleanup(func() {
		server.Close()
		for _, breach := range p.Breaches() {
			t.Error(breach)
		}
	})
	return p
}

func (p *project) set(options hetznerfake.Options) {
	options.ActionTime = cmp.Or(options.ActionTime, 10*time.Millisecond)
	p.Set(options)
}

// do makes a call by hand, and returns the ID of what it has made, if anything.
func (p *project) do(method, path string, body any) int64 {
	p.t.Helper()
	var raw json.RawMessage
	var started api.Started
	var reply map[string]struct{ ID int64 }
	if err := p.user.Do(p.t.Context(), method, path, body, &raw); err != nil {
		p.t.Fatal(err)
	}
	_, _ = json.Unmarshal(raw, &started), json.Unmarshal(raw, &reply) // Each takes the part that fits it.
	must(0, p.user.Await(p.t.Context(), started.All()...))
	return reply[strings.TrimSuffix(path, "s")].ID
}

func (p *project) addServer(name string, more document) int64 {
	p.t.Helper()
	more["name"], more["server_type"], more["image"] = name, "cx23", "debian-12"
	return p.do(http.MethodPost, servers, more)
}

// things returns the lines of the inventory that start so.
func (p *project) things(prefix string) []string {
	return slices.DeleteFunc(p.Inventory(), func(line string) bool { return !strings.HasPrefix(line, prefix) })
}

func (p *project) requests(test func(hetznerfake.Request) bool) []hetznerfake.Request {
	return slices.DeleteFunc(p.Requests(), func(r hetznerfake.Request) bool { return !test(r) })
}

// demo is a cluster, and what lifecycle would remember of it.
type demo struct {
	*project
	cloud.Request
	token, password string
	warnings        warnings
}

type warnings struct {
	mu   sync.Mutex
	text string
}

func (w *warnings) Detail(string, ...any) {}
func (w *warnings) Waiting(string, error) {}
func (w *warnings) Warn(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.text += fmt.Sprintf(format+"\n", args...)
}

func (p *project) newCluster(pairs ...string) *demo {
	public, _, _ := ed25519.GenerateKey(nil)
	c := &demo{project: p, token: hetznerfake.Token, password: hetznerfake.RobotPassword, Request: cloud.Request{
		ClusterID: strings.ToLower(rand.Text()), LoginKey: string(ssh.MarshalAuthorizedKey(must(ssh.NewPublicKey(public)))),
		Addresses: map[string]netip.Addr{}, Booted: map[string]bool{},
	}}
	return c.edit(pairs...)
}

// edit gives the cluster the manifest above, with each text in a pair replaced by the next.
func (c *demo) edit(pairs ...string) *demo {
	c.t.Helper()
	loaded := must(spec.ParseManifests(spec.Manifest{Name: "f", Text: strings.NewReplacer(pairs...).Replace(manifest)}))
	if err := loaded.Check(); err != nil {
		c.t.Fatal(err)
	}
	c.Config = loaded.Config
	c.Config.SetDefaults()
	return c
}

// provider is that of a new command.
func (c *demo) provider() *Provider {
	return New(Login{Format: loginFormat, Token: c.token, Endpoint: c.url + "/v1"}, robot.New(c.url+"/robot", hetznerfake.RobotUser, c.password), &c.warnings)
}

func (c *demo) survey() *cloud.Survey {
	c.t.Helper()
	survey, err := c.provider().Survey(c.t.Context(), c.Request)
	if err != nil {
		c.t.Fatal(err)
	}
	return survey
}

func (c *demo) tryUpdate() (*cloud.Survey, error) {
	p := c.provider()
	survey, err := p.Survey(c.t.Context(), c.Request)
	for round := 0; err == nil && round < 3 && (round == 0 || len(survey.Changes) > 0); round++ {
		survey, err = p.Build(c.t.Context(), survey, &c.warnings)
	}
	return survey, err
}

// update builds, takes all servers and hosts for members, and checks that nothing is left to do.
func (c *demo) update() *cloud.Survey {
	c.t.Helper()
	survey, err := c.tryUpdate()
	if err != nil {
		c.t.Fatal(err)
	}
	for _, s := range survey.Servers {
		if c.Addresses[s.Name], c.Booted[s.ID] = s.Address, true; s.State != cloud.Running || !s.Address.IsValid() {
			c.t.Errorf("after an update, %s is %s at %s", s.Name, s.State, s.Address)
		}
	}
	c.Joined = survey.Hosts
	c.wantChanges()
	return survey
}

func (c *demo) wantChanges(want ...string) {
	c.t.Helper()
	var got []string
	for _, change := range c.survey().Changes {
		got = append(got, fmt.Sprint(change.Action, " ", change.Key))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		c.t.Errorf("the changes are %q, want %q", got, want)
	}
}

func (c *demo) wantRefusal(parts ...string) {
	c.t.Helper()
	_, err := c.tryUpdate()
	contains(c.t, fmt.Sprint(err), parts...)
}

func (c *demo) retire(name string) {
	c.t.Helper()
	if err := c.provider().Retire(c.t.Context(), c.Request, serverOf(c.survey(), name), nil); err != nil {
		c.t.Fatal(err)
	}
}

func (c *demo) destroy() *cloud.Remains {
	c.t.Helper()
	remains, err := c.provider().Destroy(c.t.Context(), c.Request, nil)
	if err != nil {
		c.t.Fatal(err)
	}
	return remains
}

func serverOf(survey *cloud.Survey, name string) cloud.Server {
	return survey.Servers[slices.IndexFunc(survey.Servers, func(s cloud.Server) bool { return s.Name == name })]
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in: %s", part, text)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func joined(lines []string) string { return strings.Join(lines, "\n") }
