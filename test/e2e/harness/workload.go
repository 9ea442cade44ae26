//go:build e2e && linux

package harness

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

// Create applies manifests with kubectl.
func Create(t *testing.T, manifests string) {
	t.Helper()
	Start(t, manifests, "kubectl", "apply", "-f", "-").Wait().OK(t)
}

// WebPod returns the spec of a pod that serves its node's name at /, and the caller's
// address at /cgi-bin/caller. It goes on serving for a moment after it is told to end.
func (l *Lab) WebPod() string {
	const script = `mkdir -p /tmp/cgi-bin; cd /tmp; echo $NODE >index.html
printf '#!/bin/sh\necho; echo $REMOTE_ADDR\n' >cgi-bin/caller; chmod +x cgi-bin/caller
echo serving on $NODE; httpd -p 0.0.0.0:8080; trap 'sleep 3; exit' TERM; sleep 1000000 & wait`
	return fmt.Sprintf(`{"containers": [{"name": "web", "image": %q, "imagePullPolicy": "IfNotPresent", "command": ["sh", "-c", %q],
  "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
  "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1}}]}`, l.Image, script)
}

// NodePort is where each node serves the Service web.
const NodePort = "30080"

// WebService is a Service for the pods with the label app=web.
const WebService = `
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: NodePort, selector: {app: web}, ports: [{port: 80, targetPort: 8080, nodePort: ` + NodePort + `}]}
`

// Pod is a pod that is ready.
type Pod struct{ Name, Node, Address string }

// ReadyPods waits until exactly that many pods with a label are ready.
func ReadyPods(t *testing.T, label string, want int) (pods []Pod) {
	t.Helper()
	const template = `{range .items[*]}{.metadata.name} {.spec.nodeName} {.status.podIP} {.status.conditions[?(@.type=="Ready")].status}{.metadata.deletionTimestamp}{"\n"}{end}`
	Eventually(t, fmt.Sprintf("%d pods with %s are ready", want, label), func() error {
		listing := Kubectl(t, "get", "pods", "-l", label, "-o", "jsonpath="+template)
		pods = nil
		for line := range strings.Lines(listing.Stdout) {
			if f := strings.Fields(line); len(f) == 4 && f[3] == "True" {
				pods = append(pods, Pod{f[0], f[1], f[2]})
			}
		}
		if len(pods) != want {
			return fmt.Errorf("there are:\n%s", listing.Output())
		}
		return listing.Err()
	})
	return pods
}

// Fetch gets a URL from inside the pod.
func (p Pod) Fetch(t *testing.T, url string) Result {
	t.Helper()
	return Kubectl(t, "exec", p.Name, "--", "timeout", "5", "wget", "-qO-", url)
}

// Get gets a URL from the test, on a new connection.
func Get(url string) (string, error) {
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", url, response.Status)
	}
	return strings.TrimSpace(string(body)), err
}

// ProveWorkloads runs a pod on every worker, and checks traffic between the pods,
// both kinds of Service, DNS, logs and exec. It returns the pods.
func (l *Lab) ProveWorkloads(t *testing.T, workers ...*Machine) []Pod {
	t.Helper()
	Create(t, WebService+`---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: `+strings.ReplaceAll(l.WebPod(), "\n", " "))
	pods := ReadyPods(t, "app=web", len(workers))
	clusterIP := Kubectl(t, "get", "service", "web", "-o", "jsonpath={.spec.clusterIP}").OK(t)
	for i, from := range pods {
		to := pods[(i+1)%len(pods)]
		Equal(t, "log of "+from.Name, Kubectl(t, "logs", from.Name).OK(t), "serving on "+from.Node)
		Equal(t, "node behind "+to.Address, from.Fetch(t, "http://"+to.Address+":8080").OK(t), to.Node)
		Equal(t, "caller that "+to.Name+" saw", from.Fetch(t, "http://"+to.Address+":8080/cgi-bin/caller").OK(t), from.Address)
		for _, service := range []string{clusterIP, "web", "web.default.svc.cluster.local"} {
			Eventually(t, from.Name+" reaches "+service, func() error { return from.Fetch(t, "http://"+service).Err() })
		}
	}
	for _, worker := range workers {
		// Both a pod on the node and one behind the overlay must answer.
		seen := map[string]bool{}
		Eventually(t, "every pod answers at the node port of "+worker.Address, func() error {
			node, err := Get("http://" + worker.Address + ":" + NodePort)
			if err != nil {
				return err
			}
			if seen[node] = true; len(seen) < len(pods) {
				return fmt.Errorf("only %v did", seen)
			}
			return nil
		})
	}
	return pods
}

// AdminTLS returns the credential of the current context.
func AdminTLS(t *testing.T) *tls.Config {
	t.Helper()
	field := func(path string) []byte {
		value, err := base64.StdEncoding.DecodeString(Kubectl(t, "config", "view", "--raw", "--minify", "-o", "jsonpath={"+path+"}").OK(t))
		Must(t, err)
		return value
	}
	pair, err := tls.X509KeyPair(field(".users[0].user.client-certificate-data"), field(".users[0].user.client-key-data"))
	Must(t, err)
	config := &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(field(".clusters[0].cluster.certificate-authority-data"))
	return config
}
