package simhosts

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
)

type object = map[string]any

// cluster answers what an apply asks of Kubernetes and etcd.
type cluster struct {
	kube *http.ServeMux

	mu      sync.Mutex
	nodes   map[string]*kubeapi.Node
	members map[string]object
	addons  nodeapi.Addons
}

var ready = kubeapi.Conditions{{Type: "Ready", Status: "True"}}

func newCluster() *cluster {
	c := &cluster{kube: http.NewServeMux(), nodes: map[string]*kubeapi.Node{}, members: map[string]object{}}
	answer := func(pattern string, with func(*http.Request) (any, error)) {
		c.kube.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			c.mu.Lock()
			defer c.mu.Unlock()
			result, err := with(r)
			reply(w, result, err)
		})
	}
	answer("GET /readyz", func(*http.Request) (any, error) { return "ok", nil })
	answer("GET "+kubeapi.Nodes, c.listNodes)
	answer("PATCH "+kubeapi.Nodes+"/{name}", c.patchNode)
	answer("GET "+nodeapi.AddonsRecordPath, func(*http.Request) (any, error) {
		return object{"data": object{"generation": fmt.Sprint(c.addons.Generation)}}, nil
	})
	answer("GET /api/v1/namespaces/kube-system/pods", func(*http.Request) (any, error) {
		return object{"items": []object{{"status": object{"conditions": ready}}}}, nil
	})
	return c
}

// join takes in what a host, which the caller has locked, has begun to run.
func (c *cluster) join(h *host, config nodeapi.Config) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if version, runs := h.units[nodeconfig.UnitKubelet]; runs && c.nodes[h.name] == nil {
		node := &kubeapi.Node{Metadata: kubeapi.Metadata{Name: h.name}}
		node.Status.Conditions, node.Status.NodeInfo.KubeletVersion = ready, "v"+version
		c.nodes[h.name] = node
	}
	if h.runsEtcd() {
		c.members[h.name] = object{"ID": h.name, "name": h.name, "peerURLs": []string{fmt.Sprintf("https://%s:%d", h.address, nodeapi.PortEtcdPeer)}}
	}
	if i := slices.IndexFunc(config.Files, func(f nodeapi.File) bool { return f.Path == nodeapi.AddonsPath }); i >= 0 {
		return json.Unmarshal([]byte(config.Files[i].Content), &c.addons)
	}
	return nil
}

func (c *cluster) names() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.nodes))
}

// images makes a Node about as large as a real one, most of which is its list of images.
var images = slices.Repeat([]object{{"names": []string{strings.Repeat("x", 160), strings.Repeat("y", 60)}, "sizeBytes": 100000000}}, 30)

func (c *cluster) listNodes(r *http.Request) (any, error) {
	limit, err := strconv.Atoi(r.FormValue("limit"))
	var items []object
	next := ""
	for _, name := range slices.Sorted(maps.Keys(c.nodes)) {
		switch node := c.nodes[name]; {
		case name < r.FormValue("continue"):
		case len(items) < limit:
			items = append(items, object{"metadata": node.Metadata, "spec": node.Spec, "status": object{
				"conditions": node.Status.Conditions, "nodeInfo": node.Status.NodeInfo, "images": images,
			}})
		case next == "":
			next = name
		}
	}
	return object{"metadata": object{"continue": next}, "items": items}, err
}

// patchNode is a merge patch as far as it adds.
func (c *cluster) patchNode(r *http.Request) (any, error) {
	return none{}, json.NewDecoder(r.Body).Decode(c.nodes[r.PathValue("name")])
}

// serveEtcd gives one answer, which suits both the list of members and a member's status.
func (c *cluster) serveEtcd(w http.ResponseWriter, _ *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	reply(w, object{"header": object{"cluster_id": "1"}, "members": slices.Collect(maps.Values(c.members))}, nil)
}
