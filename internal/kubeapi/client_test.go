package kubeapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"
)

func serve(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return New(server.Client(), server.URL)
}

func TestRequests(t *testing.T) {
	requests := make(chan string, 1)
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- fmt.Sprintf("%s %s %s %s", r.Method, r.URL, r.Header.Get("Content-Type"), body)
		fmt.Fprint(w, `{"metadata": {"resourceVersion": "7"}}`)
	})
	ctx, object := t.Context(), map[string]any{"a": nil}
	var created ConfigMap
	var text string
	for want, call := range map[string]func() error{
		`GET /x  `:                            func() error { return c.Get(ctx, "/x", &text) },
		`DELETE /x  `:                         func() error { return c.Delete(ctx, "/x") },
		`POST /x application/json {"a":null}`: func() error { return c.Create(ctx, "/x", object, &created) },
		`PUT /x application/json {"a":null}`:  func() error { return c.Update(ctx, "/x", object, nil) },

		`PATCH /x?fieldManager=slipway application/merge-patch+json {"a":null}`: func() error { return c.Merge(ctx, "/x", object) },

		`PATCH /x?fieldManager=slipway&force=true&fieldValidation=Strict application/apply-patch+yaml {"a":null}`: func() error {
			return c.Apply(ctx, "/x", object)
		},
	} {
		if err := call(); err != nil {
			t.Fatal(err)
		}
		if got := <-requests; got != want {
			t.Errorf("sent %s, want %s", got, want)
		}
	}
	if created.Metadata.ResourceVersion != "7" || text != `{"metadata": {"resourceVersion": "7"}}` {
		t.Errorf("read %+v and %q", created, text)
	}
}

func TestOnlyNotFoundMeansGone(t *testing.T) {
	for _, reply := range []struct {
		code       int
		body, want string
	}{
		{404, `{"kind": "Status", "code": 404, "message": "nodes \"a\" not found"}`, `nodes "a" not found`},
		{409, `{"kind": "Status", "code": 409, "message": "already exists"}`, "already exists"},
		{500, "[+]ping ok\n[-]etcd failed: reason withheld\n[-]informer-sync failed\nreadyz check failed\n", "failing checks: etcd, informer-sync"},
		{502, "<html>\n  Bad gateway\n</html>", "<html> Bad gateway </html>"},
		{503, "", "Service Unavailable"},
	} {
		c := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(reply.code)
			fmt.Fprint(w, reply.body)
		})
		err := c.Get(t.Context(), "/x", nil)
		if fmt.Sprint(err) != reply.want || IsNotFound(err) != (reply.code == 404) || IsConflict(err) != (reply.code == 409) {
			t.Errorf("%d: got %v", reply.code, err)
		}
		if err := c.Delete(t.Context(), "/x"); (err == nil) != (reply.code == 404) {
			t.Errorf("%d: deleting gave %v", reply.code, err)
		}
	}
}

func TestListIsWholeOrFails(t *testing.T) {
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch query := r.URL.Query(); {
		case query.Get("continue") == "":
			fmt.Fprint(w, `{"metadata": {"resourceVersion": "5", "continue": "a+b="}, "items": ["one"]}`)
		case query.Get("continue") == "a+b=" && query.Get("labelSelector") == "app in (a, b)":
			fmt.Fprint(w, `{"metadata": {"resourceVersion": "5"}, "items": ["two"]}`)
		default:
			w.WriteHeader(http.StatusGone)
		}
	})
	if items, version, err := List[string](t.Context(), c, Nodes, "app in (a, b)"); err != nil || version != "5" || !slices.Equal(items, []string{"one", "two"}) {
		t.Errorf("got %v at %q: %v", items, version, err)
	}
	if items, _, err := List[string](t.Context(), c, Nodes, ""); err == nil || items != nil {
		t.Errorf("half a list came back: %v, %v", items, err)
	}
}

func TestWatch(t *testing.T) {
	for ending, want := range map[string]error{
		"": nil,
		`{"type": "ERROR", "object": {"code": 410, "message": "too old"}}`: errors.New("too old"),
		`{"type": "DELE`: io.ErrUnexpectedEOF,
	} {
		c := serve(t, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, `{"type": "ADDED", "object": %q}`+"\n"+`{"type": "DELETED", "object": "b"}%s`, r.URL.Query().Get("resourceVersion"), ending)
		})
		var seen string
		err := Watch(t.Context(), c, Nodes, "5", func(item string, deleted bool) { seen += fmt.Sprintln(item, deleted) })
		if seen != "5 false\nb true\n" || fmt.Sprint(err) != fmt.Sprint(want) {
			t.Errorf("%q: saw %q, then %v", ending, seen, err)
		}
	}
}

func TestSilentServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer far.Close()
		go io.Copy(io.Discard, far) //nolint:errcheck // it ends when the pipe closes
		transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return near, nil }}
		err := New(&http.Client{Transport: transport}, "http://api").Get(t.Context(), Nodes, nil)
		if fmt.Sprint(err) != "the API server gave no answer in 15s" || IsOutage(err) {
			t.Errorf("got %v", err)
		}
	})
}

func TestSummaryOfAStatusIsItsMessage(t *testing.T) {
	if got := ReplyError(403, []byte(`{"kind":"Status","metadata":{},"message":"forbidden: \"/readyz\"","code":403}`)).Error(); got != `forbidden: "/readyz"` {
		t.Errorf("got %s", got)
	}
}
