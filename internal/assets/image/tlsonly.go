package image

import (
	"errors"
	"net/http"
	"net/netip"
	"slices"
)

var errPlain = errors.New("plain HTTP is not allowed for this registry")

// tlsOnly keeps go-containerregistry from falling back to plain HTTP on private
// addresses, where anyone on the way could read the login or change an image.
type tlsOnly struct {
	next   http.RoundTripper
	except []string
}

func (t tlsOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	address, _ := netip.ParseAddr(request.URL.Hostname()) // a name is no loopback address
	local := address.IsLoopback() || request.URL.Hostname() == "localhost"
	// A registry may redirect to a plain store of layers, which are checked by their hashes.
	redirected := request.Response != nil
	if request.URL.Scheme == "https" || local || redirected || slices.Contains(t.except, request.URL.Host) {
		return t.next.RoundTrip(request)
	}
	if request.Body != nil {
		request.Body.Close()
	}
	return nil, errPlain
}
