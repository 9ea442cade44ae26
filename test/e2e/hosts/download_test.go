//go:build e2e && linux

package hosts

import (
	"cmp"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
	"github.com/slipway/slipway/test/lab/simhosts"
)

func TestHostsDownloadByThemselves(t *testing.T) {
	h.OnlyInFull(t)
	lab := h.Enter(t, 3)
	if lab == nil {
		return
	}
	direct, walled, cheated := lab.Machines[0], lab.Machines[1], lab.Machines[2]
	inventory, folder := h.Inventory(t, lab.Hosts(1, 2)...), filepath.Join(t.TempDir(), "mirror")
	h.Slipway(t, "get", "assets", "-i", inventory, "--copy", "--to", folder).OK(t)

	var mu sync.Mutex
	asked := map[string]string{}
	listener, err := net.Listen("tcp", lab.Gateway+":8000")
	h.Must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, _, _ := strings.Cut(r.RemoteAddr, ":")
		mu.Lock()
		asked[caller] += r.URL.Path + "\n"
		mu.Unlock()
		if caller == cheated.Address {
			http.ServeFile(w, r, filepath.Join(folder, "index.json"))
			return
		}
		http.FileServer(http.Dir(folder)).ServeHTTP(w, r)
	})}}
	server.Start()
	defer server.Close()
	askedBy := func(m *h.Machine) string {
		mu.Lock()
		defer mu.Unlock()
		defer delete(asked, m.Address)
		return asked[m.Address]
	}
	t.Setenv("SLIPWAY_ASSETS", server.URL)
	walled.Run(t, "nft add table ip wall; nft add chain ip wall out '{ type filter hook output priority 0; }'; nft add rule ip wall out tcp dport 8000 drop")

	h.Step(t, "one downloads, and those that cannot get the files over SSH", func(t *testing.T) {
		result := h.Slipway(t, lab.Apply(inventory, "--yes")...)
		result.OK(t)
		h.Contains(t, askedBy(direct), "slipway-node", "kube-apiserver", "containerd", "pause")
		h.Contains(t, result.Stderr, "w1: receiving the files from here", "w2: receiving the files from here", "it arrived with sha256")
		h.Lacks(t, result.Stderr, "cp1: receiving the files from here")
		h.Validate(t, "--probe")
	})
	getsAFileFromHere := func(t *testing.T, more ...string) {
		direct.Run(t, "rm -r /opt/slipway/assets/kubectl-*")
		h.Slipway(t, lab.Apply(inventory, append(more, "--yes")...)...).OK(t)
		direct.Run(t, "kubectl version")
		h.Equal(t, "what it asked for", askedBy(direct), "")
	}
	t.Run("the spec can forbid it", func(t *testing.T) { getsAFileFromHere(t, "-e", "download_run_once=true") })
	t.Run("a mirror's login stays with the operator", func(t *testing.T) {
		t.Setenv("SLIPWAY_ASSETS", strings.Replace(server.URL, "//", "//me:test-only@", 1))
		getsAFileFromHere(t)
	})
}

// TestManyHosts has more hosts than the command line works on at once. With SLIPWAY_RACE, it runs that build of it.
func TestManyHosts(t *testing.T) {
	lab := h.Enter(t, 0)
	if lab == nil {
		return
	}
	const hosts, atOnce = 150, 64
	fleet, err := simhosts.Start(t.Context(), hosts)
	h.Must(t, err)
	defer fleet.Close()
	mirror, err := simhosts.ServeMirror(t.Context(), lab.Gateway)
	h.Must(t, err)
	t.Setenv("SLIPWAY_ASSETS", mirror)
	apply := []string{"apply", "-i", h.WriteFile(t, "hosts.ini", fleet.Inventory()), "--name", "demo", "--private-key", lab.Key, "--yes"}
	program := cmp.Or(os.Getenv("SLIPWAY_RACE"), "slipway")

	h.Run(t, program, apply...).OK(t)
	load := fleet.TakeLoad()
	h.Equal(t, "nodes", fleet.Nodes(), hosts)
	h.Equal(t, "connections", load.Logins, hosts)
	if load.MostLoggingIn > atOnce || load.Received > hosts<<18 || load.Downloads < 6*hosts {
		t.Errorf("want at most %d logins at once, and no software over SSH; got %+v", atOnce, load)
	}
	h.Contains(t, h.Run(t, program, apply...).OK(t), "No changes")
}
