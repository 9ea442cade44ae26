//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/slipway/slipway/internal/nodeapi"
)

// The command line sends the file itself after any failure, so a download is tried once, and given up early.
const (
	downloadDialLimit  = 3 * time.Second
	downloadStallLimit = 20 * time.Second
)

func downloadAsset(ctx context.Context, request nodeapi.Download) (struct{}, error) {
	return struct{}{}, download(ctx, request, request.Asset.Dir())
}

func download(ctx context.Context, request nodeapi.Download, dir string) error {
	limit := nodeapi.DownloadLimit(request.Size)
	ctx, end := context.WithTimeoutCause(ctx, limit, fmt.Errorf("gave up after %s; spec.assets.sendFromOperator spares hosts with a slow way out this wait", limit))
	defer end()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(downloadStallLimit, func() { cancel(fmt.Errorf("no data arrived for %s", downloadStallLimit)) })
	defer stall.Stop()

	get, err := http.NewRequestWithContext(ctx, http.MethodGet, request.URL, http.NoBody)
	if err != nil {
		return err
	}
	variables := request.Environment
	proxy := (&httpproxy.Config{HTTPProxy: variables["http_proxy"], HTTPSProxy: variables["https_proxy"], NoProxy: variables["no_proxy"]}).ProxyFunc()
	client := http.Client{Transport: &http.Transport{
		Proxy:       func(r *http.Request) (*url.URL, error) { return proxy(r.URL) },
		DialContext: (&net.Dialer{Timeout: downloadDialLimit}).DialContext,
		// Otherwise Go unpacks an archive that its server labels as gzip-encoded.
		DisableCompression: true,
		DisableKeepAlives:  true,
	}}
	response, err := client.Do(get)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		// After a redirect, its URL may hold a signature.
		return wrapped.Err
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %s", response.Status)
	}
	return unpack(request.Asset, dir, io.TeeReader(io.LimitReader(response.Body, request.Size), postponer{stall}))
}

// postponer puts off a deadline with each write.
type postponer struct{ deadline *time.Timer }

func (p postponer) Write(data []byte) (int, error) {
	p.deadline.Reset(downloadStallLimit)
	return len(data), nil
}
