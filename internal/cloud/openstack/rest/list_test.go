package rest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/slipway/slipway/internal/plan"
)

func TestListIsWholeOrAnError(t *testing.T) {
	// The links name a host that only the service itself knows, and leave the filter out.
	const linked = `{"things":[1],"things_links":[{"rel":"previous","href":"?marker=0"},{"rel":"next","href":"http://inner.invalid/things?marker=1"}]}`
	for _, test := range []struct {
		name, first, second string
		status              int
		want                string
	}{
		{"Neutron", linked, `{"things":[2]}`, 200, "[1 2]"},
		{"Glance", `{"things":[1],"next":"/v2/things?marker=1"}`, `{"things":[2]}`, 200, "[1 2]"},
		{"Designate", `{"things":[1],"links":{"next":"http://inner.invalid/things?marker=1"}}`, `{"things":[],"links":{}}`, 200, "[1]"},
		{"failed page", linked, "", 503, ""},
		{"marker that has gone", linked, "", 404, ""},
		{"page without the list", linked, `{}`, 200, ""},
		{"null", linked, `{"things":null}`, 200, ""},
		{"half a page", linked, `{"things":[2`, 200, ""},
		{"page of a proxy", linked, `<html>`, 200, ""},
		{"circle", linked, linked, 200, ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.FormValue("owner") != "us" {
					t.Errorf("%s has lost the filter", r.URL)
				}
				body := test.first
				if r.FormValue("marker") == "1" {
					w.WriteHeader(test.status)
					body = test.second
				}
				_, _ = fmt.Fprint(w, body)
			}))
			defer server.Close()
			service := &gophercloud.ServiceClient{ProviderClient: &gophercloud.ProviderClient{}, Endpoint: server.URL + "/"}
			got, err := List[int](t.Context(), service, "things", "things", url.Values{"owner": {"us"}})
			if test.want == "" && (got != nil || !plan.IsTransient(err)) || test.want != "" && (err != nil || fmt.Sprint(got) != test.want) {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}
}
