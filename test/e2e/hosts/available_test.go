//go:build e2e && linux

package hosts

import (
	"fmt"
	"strings"
	"testing"
	"time"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// nodeGrace is longer than the controller manager takes to give up on a silent node.
const nodeGrace = 60 * time.Second

func TestThreeControlPlanes(t *testing.T) {
	lab := h.Enter(t, 6)
	if lab == nil {
		return
	}
	hosts := lab.Hosts(3, 2)
	inventory := h.Inventory(t, hosts...)
	const everyNode = "cp1 cp2 cp3 w1 w2"
	h.Step(t, "apply builds it", func(t *testing.T) {
		h.Slipway(t, lab.Apply(inventory, "--yes")...).OK(t)
		h.Equal(t, "Ready nodes", readyNodes(t), everyNode)
		lab.ProveWorkloads(t, lab.Machines[3:5]...)
	})
	t.Run("it is closed", func(t *testing.T) { checkSecurity(t, lab.Machines[0], lab.Machines[3], lab.Machines[5]) })

	t.Run("etcd has an early snapshot, without which two restarts can make it forget a member", func(t *testing.T) {
		for _, m := range lab.Machines[:3] {
			h.Eventually(t, "a snapshot is there", func() error {
				return m.Try(t, "ls /var/lib/etcd/member/snap/*.snap").Err()
			})
		}
	})

	var victims []h.Host
	if h.Full() {
		h.Step(t, "validate lets a new pod start", func(t *testing.T) {
			h.Kubectl(t, "-n", "kube-system", "delete", "pods", "-l", "k8s-app=kube-dns", "--wait=false").OK(t)
			h.Slipway(t, "validate", "cluster", "--name", "demo").OK(t)
		})
		victims = hosts[:3]
	}
	for _, victim := range victims {
		h.Step(t, "without "+victim.Name, func(t *testing.T) {
			h.Slipway(t, "export", "kubeconfig", "--name", "demo", "--api-server", "https://"+victim.Machine.Address+":6443").OK(t)
			victim.Machine.Power(t, "off")
			cut := time.Now()
			h.Eventually(t, "export finds a live API server", func() error {
				if said := h.Slipway(t, "export", "kubeconfig", "--name", "demo").OK(t); strings.Contains(said, victim.Machine.Address) {
					return fmt.Errorf("it says: %s", said)
				}
				return nil
			})
			// If the victim led etcd, a write is lost until the others have elected a leader.
			h.Eventually(t, "etcd takes a write", func() error {
				return h.Kubectl(t, "annotate", "--overwrite", "namespace", "default", "without="+victim.Name).Err()
			})
			h.Kubectl(t, "run", "after-"+victim.Name, "--image", lab.Image, "-l", "after="+victim.Name, "--", "sleep", "1000000").OK(t)
			h.ReadyPods(t, "after="+victim.Name, 1)

			report := h.Slipway(t, "validate", "cluster", "--name", "demo").Fails(t, "host "+victim.Name+": SSH", "etcd: 2 of 3 members", "API: 2 of 3 servers")
			h.Lacks(t, report.Output(), "no API server is ready")
			h.Slipway(t, lab.Apply(inventory, "--yes", "--limit", "!"+victim.Name)...).OK(t)

			others := strings.Join(strings.Fields(strings.Replace(everyNode, victim.Name, "", 1)), " ")
			for ready := readyNodes(t); time.Since(cut) < nodeGrace || ready != others; ready = readyNodes(t) {
				if ready != others && ready != everyNode || time.Since(cut) > h.Patience {
					t.Fatalf("%s after the cut, the Ready nodes are %q", time.Since(cut), ready)
				}
				time.Sleep(time.Second)
			}
			victim.Machine.Power(t, "on")
			h.Validate(t)
		})
	}
	h.Step(t, "it comes back from a power cut", func(t *testing.T) {
		h.Kubectl(t, "create", "configmap", "before-the-cut", "--from-literal=k=v").OK(t)
		for _, action := range []string{"off", "on"} {
			for _, host := range hosts {
				host.Machine.Power(t, action)
			}
		}
		h.Validate(t, "--probe")
		h.Kubectl(t, "get", "configmap", "before-the-cut").OK(t)
		h.Eventually(t, "the pods serve again", func() error {
			_, err := h.Get("http://" + lab.Machines[3].Address + ":" + h.NodePort)
			return err
		})
		h.Contains(t, h.Slipway(t, lab.Apply(inventory, "--yes")...).OK(t), "No changes")
	})
}
