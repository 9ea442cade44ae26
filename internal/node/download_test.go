//go:build linux

package node

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/nodeapi"
)

func TestDownloadThroughAProxy(t *testing.T) {
	const content = "#!/bin/sh\n"
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.RequestURI {
		case "http://files.invalid/good":
			fmt.Fprint(w, content)
		case "http://files.invalid/endless":
			for err := error(nil); err == nil; {
				_, err = fmt.Fprint(w, "more")
			}
		default:
			http.NotFound(w, r)
		}
	}))
	defer proxy.Close()
	for name, want := range map[string]string{"good": "<nil>", "endless": "it arrived with sha256", "absent": "404"} {
		dir := filepath.Join(t.TempDir(), "asset")
		err := download(t.Context(), nodeapi.Download{
			Asset: nodeapi.Asset{Component: "tool", Version: "1", SHA256: digest(content)}, Size: int64(len(content)),
			URL: "http://files.invalid/" + name, Environment: map[string]string{"http_proxy": proxy.URL},
		}, dir)
		if !strings.Contains(fmt.Sprint(err), want) || system.Absent(dir+"/bin/tool") != (err != nil) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
