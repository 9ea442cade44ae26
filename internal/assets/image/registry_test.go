package image

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"
)

func serve(t *testing.T, handler http.Handler) (host string) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func newRegistry() http.Handler { return registry.New(registry.Logger(log.New(io.Discard, "", 0))) }

func TestPushKeepsOtherPlatforms(t *testing.T) {
	target := named(t, serve(t, newRegistry())+"/app:1")
	amd, arm, rebuilt := made(t, "app:1", "amd64"), made(t, "app:1", "arm64"), made(t, "app:1", "amd64")
	for i, step := range []struct {
		image   Image
		changes bool
	}{{amd, true}, {arm, true}, {amd, false}, {rebuilt, true}} {
		if changed, err := (Client{}).Push(t.Context(), target, []Image{step.image}); err != nil || changed != step.changes {
			t.Fatalf("push %d: %t, %v", i, changed, err)
		}
	}
	for _, want := range []Image{rebuilt, arm} {
		if got, err := (Client{}).Pull(t.Context(), target, want.Arch); err != nil || got.Digest != want.Digest {
			t.Errorf("%s: got %s, %v", want.Arch, got.Digest, err)
		}
	}
}

func TestCopyKeepsADigest(t *testing.T) {
	host, client := serve(t, newRegistry()), Client{}
	from, to := named(t, host+"/from:1"), named(t, host+"/to:1")
	_, err := client.Push(t.Context(), from, []Image{made(t, "app", "amd64"), made(t, "app", "arm64")})
	must(t, err)
	list, err := client.get(t.Context(), from)
	must(t, err)
	from.Digest, to.Digest = list.Digest.String(), list.Digest.String()
	for _, want := range []bool{true, false} {
		if changed, err := client.CopyWhole(t.Context(), from, to); err != nil || changed != want {
			t.Fatalf("got %t, %v", changed, err)
		}
	}
	for _, n := range []Name{to, named(t, host+"/to:1")} {
		_, err = client.Pull(t.Context(), n, "arm64")
		must(t, err)
	}
}

func TestRefusalIsNotAbsence(t *testing.T) {
	images := newRegistry()
	host := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("%s %s would overwrite what could not be read", r.Method, r.URL)
		}
		if strings.Contains(r.URL.Path, "/manifests/") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		images.ServeHTTP(w, r)
	}))
	_, err := Client{}.Push(t.Context(), named(t, host+"/app:1"), []Image{made(t, "app", "amd64")})
	if !strings.Contains(Advice(err), "docker login") {
		t.Errorf("got %v, with the advice %q", err, Advice(err))
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestPlainHTTPMustBeAskedFor(t *testing.T) {
	passed := errors.New("passed")
	guard := tlsOnly{roundTripper(func(*http.Request) (*http.Response, error) { return nil, passed }), []string{"plain.test:5000"}}
	for address, want := range map[string]error{
		"https://192.0.2.1": passed, "http://127.0.0.1:1": passed, "http://localhost:1": passed, "http://plain.test:5000": passed,
		"http://192.0.2.1": errPlain, "http://plain.test": errPlain,
	} {
		if _, err := guard.RoundTrip(httptest.NewRequest(http.MethodGet, address, nil)); !errors.Is(err, want) { //nolint:bodyclose // there is no answer
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestOnlyAStalledTransferEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := watchful{roundTripper(func(r *http.Request) (*http.Response, error) {
			body, w := io.Pipe()
			go func() {
				for range 5 {
					time.Sleep(50 * time.Second)
					_, _ = w.Write([]byte("x"))
				}
				<-r.Context().Done()
				w.CloseWithError(context.Cause(r.Context()))
			}()
			return &http.Response{Body: body}, nil
		}), time.Minute}
		response, err := slow.RoundTrip(httptest.NewRequest(http.MethodGet, "https://r.test", nil))
		must(t, err)
		defer response.Body.Close()
		if got, err := io.ReadAll(response.Body); string(got) != "xxxxx" || err == nil || !strings.Contains(err.Error(), "no data moved to or from r.test") {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
