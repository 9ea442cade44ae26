//go:build e2e && linux

// Package daytwo tests changes to running clusters: upgrades, members, backups and certificates.
package daytwo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// deployWeb runs a Service with three replicas, of which a budget keeps two.
func deployWeb(t *testing.T, lab *h.Lab) {
	t.Helper()
	h.Create(t, h.WebService+`---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: `+strings.ReplaceAll(lab.WebPod(), "\n", " ")+`
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 2, selector: {matchLabels: {app: web}}}
`)
	h.ReadyPods(t, "app=web", 3)
}

// repeat calls work until the returned function is called, which fails the test if a call failed.
func repeat(t *testing.T, what string, pause time.Duration, work func() error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var (
		group    sync.WaitGroup
		calls    int
		failures []error
	)
	group.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(pause) {
			calls++
			if err := work(); err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", time.Now().Format(time.TimeOnly), err))
			}
		}
	})
	return func() {
		t.Helper()
		cancel()
		group.Wait()
		t.Logf("measured: %d %s, of which %d failed", calls, what, len(failures))
		if len(failures) > 0 || calls < 10 {
			t.Errorf("%s failed:\n%v", what, errors.Join(failures[:min(10, len(failures))]...))
		}
	}
}

// callService calls the Service web at a node's port, and never twice for one request.
func callService(t *testing.T, node *h.Machine) (stop func()) {
	get := func() error {
		_, err := h.Get("http://" + node.Address + ":" + h.NodePort)
		return err
	}
	h.Eventually(t, "the Service answers", get)
	return repeat(t, "requests to the Service", 50*time.Millisecond, get)
}

// writeToAPI creates ConfigMaps through a node's balancer, with one retry each. Stopping
// it also checks that every write that was acknowledged is there.
func writeToAPI(t *testing.T, node *h.Machine) (stop func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	h.Must(t, err)
	tunnel := listener.Addr().String()
	h.Must(t, listener.Close())
	h.Start(t, "", "ssh", h.SSHArguments(os.Getenv("LAB_SSH_KEY"), "-N", "-L", tunnel+":127.0.0.1:6444", "root@"+node.Address)...)
	client := &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{TLSClientConfig: h.AdminTLS(t), ForceAttemptHTTP2: true}}
	namespace := fmt.Sprint("writes-", time.Now().UnixNano())
	h.Kubectl(t, "create", "namespace", namespace).OK(t)

	var acknowledged []string
	create := func(name string) error {
		response, err := client.Post("https://"+tunnel+"/api/v1/namespaces/"+namespace+"/configmaps", "application/json", strings.NewReader(`{"metadata": {"name": "`+name+`"}}`))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		// A server that is stopping asks for a pause, which Kubernetes' own clients keep. Within it, the connection may still lead there.
		if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil {
			time.Sleep(time.Duration(seconds) * time.Second)
		}
		// A conflict says that the first attempt got through.
		if err != nil || response.StatusCode != http.StatusCreated && response.StatusCode != http.StatusConflict {
			return errors.Join(err, fmt.Errorf("%s: %s", response.Status, body))
		}
		acknowledged = append(acknowledged, "configmap/"+name+"\n")
		return nil
	}
	h.Eventually(t, "the tunnel is open", func() error { return create("first") })
	n := 0
	stopWriting := repeat(t, "writes to the API", 100*time.Millisecond, func() error {
		n++
		if first := create(fmt.Sprint("n", n)); first != nil {
			if second := create(fmt.Sprint("n", n)); second != nil {
				return errors.Join(first, second)
			}
		}
		return nil
	})
	return func() {
		t.Helper()
		stopWriting()
		stored := h.Kubectl(t, "get", "configmaps", "-n", namespace, "-o", "name").OK(t) + "\n"
		for _, name := range acknowledged {
			if !strings.Contains(stored, name) {
				t.Errorf("an acknowledged write is lost: %s", name)
			}
		}
	}
}

// nodes returns each node's name and kubelet version, with ! after those that are cordoned.
func nodes(t *testing.T) string {
	t.Helper()
	const template = `{{range .items}}{{.metadata.name}}={{.status.nodeInfo.kubeletVersion}}{{if .spec.unschedulable}}!{{end}} {{end}}`
	return h.Kubectl(t, "get", "nodes", "-o", "go-template="+template).OK(t)
}

// demo runs a command of slipway on the cluster demo.
func demo(t *testing.T, words ...string) h.Result {
	t.Helper()
	return h.Slipway(t, append(words, "--name", "demo")...)
}

// etcdMembers returns the names of the members as a host sees them, with a learner's in brackets.
func etcdMembers(t *testing.T, m *h.Machine) string {
	t.Helper()
	return m.Run(t, `/opt/slipway/bin/etcdctl member list | awk -F', ' '{print $6 == "true" ? "[" $3 "]" : $3}' | sort | xargs`)
}
