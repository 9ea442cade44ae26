package image

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// watchful ends a request on which no data has moved for a while, however long the whole takes.
type watchful struct {
	next  http.RoundTripper
	limit time.Duration
}

func (w watchful) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	stall := time.AfterFunc(w.limit, func() { cancel(fmt.Errorf("no data moved to or from %s for %s", request.URL.Host, w.limit)) })
	moved := func() { stall.Reset(w.limit) }
	end := func() {
		stall.Stop()
		cancel(nil)
	}
	watched := request.Clone(ctx)
	if request.Body != nil && request.Body != http.NoBody {
		watched.Body = watchedBody{request.Body, moved, func() {}}
	}
	response, err := w.next.RoundTrip(watched)
	if err != nil {
		end()
		return nil, err
	}
	response.Body = watchedBody{response.Body, moved, end}
	return response, nil
}

type watchedBody struct {
	io.ReadCloser
	moved, closed func()
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		b.moved()
	}
	return n, err
}

func (b watchedBody) Close() error {
	defer b.closed()
	return b.ReadCloser.Close()
}
