//go:build e2e && linux

package openstack

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// cloudConf is as users write it.
func (n *labNetwork) cloudConf(more string) string {
	return fmt.Sprintf("[Global]\nauth-url=%s\napplication-credential-id=%s\napplication-credential-secret=%s\n[LoadBalancer]\nuse-octavia=true\nfloating-network-id=%s\nsubnet-id=%s\n%s",
		strings.TrimSuffix(authURL(), "/v3"), n.CredentialID, n.CredentialSecret, n.public, n.subnet, more)
}

// bootNode returns a server that the lab's key opens as root.
func (n *labNetwork) bootNode(t *testing.T, name, address string) h.Instance {
	port := n.newPort(t, address)
	server := h.Instance{ID: n.boot(t, name, port, object{"availability_zone": mainZone}), NodeName: name, InternalIP: port.private, ExternalIP: port.public}
	key, err := os.ReadFile(os.Getenv("LAB_SSH_KEY") + ".pub")
	h.Must(t, err)
	n.await(t, port, "cloud-init status --wait; echo '"+strings.TrimSpace(string(key))+"' | sudo tee /root/.ssh/authorized_keys")
	return server
}

// TestControllerInAKubeadmCluster installs the image with one `kubectl apply`, beside the Secret of the controller that it replaces.
func TestControllerInAKubeadmCluster(t *testing.T) {
	h.NeedKubeadm(t)
	n := newLabNetwork(t)
	n.allow(t, "tcp", 6443, object{})
	n.allow(t, "tcp", 10250, object{"remote_group_id": n.group})
	n.allow(t, "udp", 4789, object{"remote_group_id": n.group})
	plane, worker := n.bootNode(t, "plane", "10.0.0.11"), n.bootNode(t, "worker", "10.0.0.12")
	h.Kubeadm(t, plane, worker)
	before := n.snapshot(t)
	secret := func(content string) {
		h.Create(t, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: cloud-config, namespace: kube-system}, stringData: {cloud.conf: %q}}", content))
	}

	h.Step(t, "a wrong credential shows on the nodes, and is mended without a restart", func(t *testing.T) {
		secret(strings.Replace(n.cloudConf(""), n.CredentialSecret, "mistyped", 1))
		h.Deploy(t, "openstack.yaml")
		h.AwaitWarning(t, worker.NodeName, "was refused")
		secret(n.cloudConf(""))
		h.AwaitOutput(t, fmt.Sprint("openstack:///", worker.ID, " ", smallFlavor, " ", labRegion, " ", mainZone, " ", worker.ExternalIP), "get", "node", worker.NodeName, "-o", h.NodeFacts)
	})
	_, address := h.Expose(t)
	t.Run("source ranges", func(t *testing.T) {
		h.Kubectl(t, "patch", "service", "front", "-p", `{"spec": {"loadBalancerSourceRanges": ["192.0.2.0/24"]}}`).OK(t)
		h.Eventually(t, "the test is shut out", func() error {
			if _, err := h.Get("http://" + address); err == nil {
				return errors.New("it gets an answer")
			}
			return nil
		})
		h.Kubectl(t, "patch", "service", "front", "-p", `{"spec": {"loadBalancerSourceRanges": null}}`).OK(t)
		h.AwaitAnswer(t, "http://"+address, worker.NodeName)
	})
	t.Run("killed while it makes and deletes one", func(t *testing.T) {
		kill := func() {
			plane.Exec(t, `kill -9 $(grep -ls '^/slipway-cloud-controller' /proc/[0-9]*/cmdline | cut -d/ -f3)`)
		}
		h.Create(t, `apiVersion: v1
kind: Service
metadata: {name: local}
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  selector: {app: front}
  ports: [{name: a, port: 80, targetPort: 8080}, {name: b, port: 81, targetPort: 8080}, {name: c, port: 7000, protocol: UDP}]`)
		h.Eventually(t, "the work has begun", func() error {
			return labExpect(fmt.Sprint(len(listAll(t, n.Octavia, "lbaas/loadbalancers", "loadbalancers"))), nil, "2")
		})
		kill()
		local := h.AwaitIngress(t, "local")
		h.AwaitAnswer(t, "http://"+local, worker.NodeName)
		h.AwaitAnswer(t, "http://"+local+":81", worker.NodeName)
		h.Equal(t, "load balancers", len(n.snapshot(t)["loadbalancers"]), 2)
		h.Kubectl(t, "delete", "service", "local", "front", "--wait=false").OK(t)
		kill()
		h.AwaitOutput(t, "No resources", "get", "services", "--field-selector", "spec.type=LoadBalancer")
		n.snapshot(t).sameAs(t, before)
	})
	t.Run("a server is stopped, and then deleted", func(t *testing.T) {
		send(t, n.Nova, http.MethodPost, "servers/"+worker.ID+"/action", object{"os-stop": nil})
		h.AwaitOutput(t, "node.cloudprovider.kubernetes.io/shutdown", "get", "node", worker.NodeName, "-o", "jsonpath={.spec.taints}")
		send(t, n.Nova, http.MethodDelete, "servers/"+worker.ID, nil)
		h.AwaitOutput(t, "NotFound", "get", "node", worker.NodeName)
		h.Lacks(t, h.Kubectl(t, "-n", "kube-system", "logs", "--tail=-1", "-l", "app.kubernetes.io/name=slipway-cloud-controller").OK(t), "forbidden", n.CredentialSecret)
	})
}
