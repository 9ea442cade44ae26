package awsproxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"
)

// Options say how a Front differs from the cloud behind it. The zero value only counts.
type Options struct {
	Faults Faults
	// Hook sees each request before the faults and the cloud do. Calls may overlap.
	Hook func(Request) Action
	// PageSize caps the pages of every list that has a way to ask for the next.
	PageSize int
	// Lag is how many of the requests that name or list a new EC2 resource or instance profile miss it.
	Lag int
}

// Front is a proxy on loopback. It keeps the Host header, which signatures cover.
type Front struct {
	// URL is the value for AWS_ENDPOINT_URL.
	URL string

	cloud     *url.URL
	server    *http.Server
	transport *http.Transport

	mu       sync.Mutex
	idle     *sync.Cond
	pending  int
	options  Options
	random   *rand.Rand
	requests []Request
}

// Start starts a Front for the cloud at this URL, which is $LAB_API in a lab.
func Start(cloud string, options Options) (*Front, error) {
	target, err := url.Parse(cloud)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	f := &Front{URL: "http://" + listener.Addr().String(), cloud: target, transport: &http.Transport{MaxIdleConnsPerHost: 32, DisableCompression: true}}
	f.idle = sync.NewCond(&f.mu)
	f.Set(options)
	// Clients that are killed are what tests come for.
	f.server = &http.Server{Handler: http.HandlerFunc(f.serve), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = f.server.Serve(listener) }() // it ends with Close
	return f, nil
}

// Close stops the Front.
func (f *Front) Close() {
	f.server.Close()
	f.Settle()
	f.transport.CloseIdleConnections()
}

// Set replaces the options, and restarts the faults from their seed.
func (f *Front) Set(options Options) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.options, f.random = options, rand.New(rand.NewPCG(options.Faults.Seed, 0))
}

// Settle waits until the cloud has answered every request, also those of a client that was killed.
// A hook must not call it.
func (f *Front) Settle() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.settle()
}

func (f *Front) settle() {
	for f.pending > 0 {
		f.idle.Wait()
	}
}

// Requests returns every request since the start or Reset, S3's too, in the order of arrival.
func (f *Front) Requests() []Request {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.requests)
}

// Writes returns the Requests that ask for a change.
func (f *Front) Writes() []Request {
	return slices.DeleteFunc(f.Requests(), func(r Request) bool { return !r.IsWrite() })
}

// Reset settles, then forgets the requests, so that the next has the number 1.
func (f *Front) Reset() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.settle()
	f.requests = nil
}

func (f *Front) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	request, options, fault := f.admit(describe(r, body))
	defer f.release()

	var action Action
	if options.Hook != nil {
		action = options.Hook(request)
	}
	if !action.injects() {
		fault.After = action.After
		action = fault
	}
	if action.Code != "" && !action.LoseReply {
		f.answer(w, request, action)
		return
	}
	f.forward(w, r, request, options, action)
}

func (f *Front) forward(w http.ResponseWriter, r *http.Request, request Request, options Options, action Action) {
	errLost := errors.New("the reply is lost")
	proxy := httputil.ReverseProxy{
		Transport: f.transport, ErrorLog: f.server.ErrorLog,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out = p.Out.WithContext(context.WithoutCancel(p.Out.Context()))
			p.Out.URL.Scheme, p.Out.URL.Host = f.cloud.Scheme, f.cloud.Host
			// hack/aws/lists.py acts on these.
			for name, value := range map[string]int{"X-Lab-Page-Size": options.PageSize, "X-Lab-Lag": options.Lag} {
				if value > 0 {
					p.Out.Header.Set(name, strconv.Itoa(value))
				}
			}
		},
		ModifyResponse: func(reply *http.Response) error {
			if action.After != nil {
				action.After()
			}
			if action.LoseReply {
				return errLost
			}
			f.record(request, reply.StatusCode, false)
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			if !errors.Is(err, errLost) {
				action = Action{Code: "BadGateway", Message: err.Error(), Status: http.StatusBadGateway}
			}
			f.answer(w, request, action)
		},
	}
	proxy.ServeHTTP(w, r)
}

// answer gives the client what an action asks for, in place of the cloud's reply.
func (f *Front) answer(w http.ResponseWriter, request Request, action Action) {
	if action.Code == "" {
		f.record(request, 0, true)
		panic(http.ErrAbortHandler)
	}
	f.record(request, action.status(), true)
	action.writeError(w, request.Service)
}

func (f *Front) admit(request Request) (Request, Options, Action) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pending++
	request.Number = len(f.requests) + 1
	f.requests = append(f.requests, request)
	return request, f.options, f.options.Faults.draw(f.random, request)
}

func (f *Front) release() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pending--
	f.idle.Broadcast()
}

func (f *Front) record(request Request, status int, injected bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	request.Status, request.Injected = status, injected
	f.requests[request.Number-1] = request
}
