package addonsync

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/slipway/slipway/internal/kubeapi"
)

func TestAnAPIServerThatGoesAwayIsNoFaultOfAnAddon(t *testing.T) {
	reply := func(code int, message string) func(http.ResponseWriter) {
		return func(w http.ResponseWriter) {
			w.WriteHeader(code)
			fmt.Fprintf(w, `{"kind": "Status", "code": %d, "message": %q}`, code, message)
		}
	}
	const path = "/api/v1/namespaces/kube-system/services/metrics"
	service := json.RawMessage(`{"apiVersion": "v1", "kind": "Service",
		"metadata": {"name": "metrics", "namespace": "kube-system", "labels": {"slipway/optional": "monitoring"}}}`)
	for name, c := range map[string]struct {
		answer func(http.ResponseWriter)
		outage bool
	}{
		"shutting down":     {reply(503, "apiserver is shutting down"), true},
		"asked to retry":    {reply(429, "The apiserver is shutting down, please try again later."), true},
		"connection closed": {func(http.ResponseWriter) { panic(http.ErrAbortHandler) }, true},
		"reply cut short": {func(w http.ResponseWriter) {
			w.Header().Set("Content-Length", "9")
			fmt.Fprint(w, "{")
		}, true},
		"a webhook is down": {reply(500, "failed calling webhook: connection refused"), false},
		"an API is missing": {reply(503, "service unavailable"), false},
	} {
		for work, objects := range map[string][]json.RawMessage{"applying": {service}, "pruning": nil} {
			t.Run(name+" while "+work, func(t *testing.T) {
				server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if r.URL.Path == path {
						c.answer(w)
					} else {
						fmt.Fprint(w, `{"items": []}`)
					}
				}))
				defer server.Close()
				r := &round{api: kubeapi.New(server.Client(), server.URL), before: []string{path}}
				if err := r.run(t.Context(), objects); (err != nil) != c.outage || !c.outage && len(r.problems) != 1 {
					t.Errorf("the round ended with %v and the problems %v", err, r.problems)
				}
			})
		}
	}
}
