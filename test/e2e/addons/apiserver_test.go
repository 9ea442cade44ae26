//go:build e2e && linux

// Package addons tests the add-ons: their objects on bare API servers, and those that can be had here on real nodes.
package addons

import (
	"crypto/tls"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/pki"
	h "github.com/slipway/slipway/test/e2e/harness"
)

type object = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// mirrored returns the path of a file of the lab's mirror. Any version will do for an empty one.
func mirrored(t *testing.T, component, version string) string {
	t.Helper()
	top := os.Getenv(assets.MirrorVariable)
	for _, file := range h.MirrorIndex(t, top).Files {
		if file.Component == component && (version == "" || file.Version == version) {
			return filepath.Join(top, file.Path)
		}
	}
	return ""
}

type withToken struct{ http.RoundTripper }

func (w withToken) RoundTrip(request *http.Request) (*http.Response, error) {
	request.Header.Set("Authorization", "Bearer test")
	return w.RoundTripper.RoundTrip(request)
}

const bareURL = "https://127.0.0.1:6443"

var asTester = withToken{&http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

// bareAPIServer runs on the lab's loopback until the test ends. No controller or node reacts to what it holds.
func bareAPIServer(t *testing.T, version string) *kubeapi.Client {
	t.Helper()
	dir := t.TempDir()
	h.Must(t, os.WriteFile(filepath.Join(dir, "tokens"), []byte("test,test,1,system:masters\n"), 0o600))
	h.Must(t, os.WriteFile(filepath.Join(dir, "accounts.key"), []byte(must(pki.NewKeys(time.Now())).ServiceAccount[0]), 0o600))
	for _, script := range []string{
		`tar -xzf "$1" --strip-components=1; exec ./etcd --unsafe-no-fsync`,
		`install "$2" kube-apiserver; exec ./kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=. --bind-address=127.0.0.1 --advertise-address=192.0.2.1 \
			--endpoint-reconciler-type=none --token-auth-file=tokens --authorization-mode=RBAC --allow-privileged --service-cluster-ip-range=10.96.0.0/16 \
			--service-account-issuer=test --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key`,
	} {
		process := h.Start(t, "", "sh", "-ec", `cd "$0"; `+script, dir, mirrored(t, assets.Etcd, ""), mirrored(t, assets.KubeAPIServer, version))
		t.Cleanup(func() { process.Signal(t, syscall.SIGKILL).Wait() })
	}
	api := kubeapi.New(&http.Client{Transport: asTester}, bareURL)
	h.Eventually(t, "the API server is ready", func() error { return api.Get(t.Context(), "/readyz", nil) })
	h.Eventually(t, "it has its namespaces", func() error { return api.Get(t.Context(), "/api/v1/namespaces/default", nil) })
	return api
}
