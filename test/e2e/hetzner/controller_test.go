//go:build e2e && linux

package hetzner

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	h "github.com/slipway/slipway/test/e2e/harness"
	"github.com/slipway/slipway/test/lab/hetznerfake"
)

// bootServer makes a server without Slipway, which the lab's key opens.
func bootServer(t *testing.T, name string) h.Instance {
	t.Helper()
	key, err := os.ReadFile(os.Getenv("LAB_SSH_KEY") + ".pub")
	h.Must(t, err)
	var made schema.ServerCreateResponse
	send(t, http.MethodPost, os.Getenv("HCLOUD_ENDPOINT")+"/servers", map[string]any{
		"name": name, "server_type": "cx23", "image": "debian-12", "location": "hel1", "user_data": fmt.Sprintf("#cloud-config\nssh_authorized_keys: [%q]\n", strings.TrimSpace(string(key))),
	}, &made)
	address := made.Server.PublicNet.IPv4.IP
	h.Eventually(t, name+" has booted", func() error { return (&h.Machine{Address: address}).Try(t, "cloud-init status --wait").Err() })
	return h.Instance{ID: fmt.Sprint(made.Server.ID), NodeName: name, InternalIP: address, ExternalIP: address}
}

// TestControllerInAKubeadmCluster installs the image with one `kubectl apply`, beside the Secret of the controller that it replaces.
func TestControllerInAKubeadmCluster(t *testing.T) {
	h.NeedKubeadm(t)
	before := takeInventory(t)
	plane, worker := bootServer(t, "plane"), bootServer(t, "worker")
	kiln := h.Instance{ID: dedicated.ID, NodeName: dedicated.ID, InternalIP: dedicated.ExternalIP, ExternalIP: dedicated.ExternalIP}
	t.Cleanup(func() {
		h.Command(t, "power", "wipe", kiln.ID)
		h.Eventually(t, "the dedicated server is back", func() error { return (&h.Machine{Address: kiln.ExternalIP}).Try(t, "true").Err() })
		deleteServers(t, plane)
		takeInventory(t).sameAs(t, before)
	})
	h.Kubeadm(t, plane, worker, kiln)
	secret := func(token string) {
		h.Create(t, fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: hetzner-cloud-controller-manager, namespace: kube-system},
  stringData: {token: %q, robot_user: %q, robot_password: %q, HCLOUD_ENDPOINT: %q, HROBOT_ENDPOINT: %q, HCLOUD_LOAD_BALANCERS_LOCATION: fsn1}}`,
			token, hetznerfake.RobotUser, hetznerfake.RobotPassword, os.Getenv("HCLOUD_ENDPOINT"), os.Getenv("HROBOT_ENDPOINT")))
	}
	check := []string{"check", "--cloud-provider=hetzner", "--secret=hetzner-cloud-controller-manager"}

	h.Step(t, "a wrong token shows on the nodes, and is mended without a restart", func(t *testing.T) {
		secret("mistyped")
		h.Deploy(t, "hetzner.yaml")
		h.AwaitWarning(t, worker.NodeName, "does not accept the API token")
		h.Lacks(t, h.Run(t, "slipway-cloud-controller", check...).Fails(t, "does not accept the API token", "2 dedicated servers").Output(), "mistyped", hetznerfake.RobotPassword)
		secret(hetznerfake.Token)
		h.Contains(t, h.Run(t, "slipway-cloud-controller", check...).OK(t), "its project has 2 servers")
		h.AwaitOutput(t, "hcloud://"+worker.ID+" cx23 hel1 hel1-dc2 "+worker.ExternalIP, "get", "node", worker.NodeName, "-o", h.NodeFacts)
		h.AwaitOutput(t, "hrobot://101 EX42-NVMe hel1 hel1-dc2 "+kiln.ExternalIP, "get", "node", kiln.NodeName, "-o", h.NodeFacts)
		h.Equal(t, "restarts", h.Kubectl(t, "-n", "kube-system", "get", "pods", "-l", "app.kubernetes.io/name=slipway-cloud-controller",
			"-o", "jsonpath={.items[*].status.containerStatuses[*].restartCount}").OK(t), "0")
	})
	h.Step(t, "a load balancer leads to a dedicated server", func(t *testing.T) {
		h.Kubectl(t, "cordon", worker.NodeName).OK(t)
		_, address := h.Expose(t)
		h.Kubectl(t, "annotate", "service", "front", "load-balancer.hetzner.cloud/node-selector=instance.hetzner.cloud/provided-by=robot").OK(t)
		h.Eventually(t, "it has no other target", func() error {
			if all := strings.Join(takeInventory(t), "\n"); strings.Contains(all, `"type":"server"`) {
				return fmt.Errorf("the project has %s", all)
			}
			return nil
		})
		h.AwaitAnswer(t, "http://"+address, kiln.NodeName)
		h.Kubectl(t, "delete", "service", "front").OK(t)
	})
	t.Run("each distribution's label schedules it", func(t *testing.T) {
		h.Kubectl(t, "label", "node", worker.NodeName, "node-role.kubernetes.io/master=").OK(t)
		h.Kubectl(t, "label", "node", kiln.NodeName, "node-role.kubernetes.io/controlplane=true").OK(t)
		h.AwaitOutput(t, "3", "-n", "kube-system", "get", "daemonset", "slipway-cloud-controller", "-o", "jsonpath={.status.currentNumberScheduled}")
	})
	t.Run("a deleted server loses its node", func(t *testing.T) {
		deleteServers(t, worker)
		h.AwaitOutput(t, "NotFound", "get", "node", worker.NodeName)
		h.Contains(t, plane.Exec(t, "curl -sS 127.0.0.1:6447/metrics"), `slipway_cloud_requests_total{code="404",method="GET",service="cloud"} 1`, `service="robot"`)
		h.Lacks(t, h.Kubectl(t, "-n", "kube-system", "logs", "--tail=-1", "-l", "app.kubernetes.io/name=slipway-cloud-controller", "--ignore-errors").Stdout, "forbidden", hetznerfake.Token)
	})
}
