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

	"github.com/slipway/slipway/test/lab/requestlog"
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
	// Log has every request, those to the object store too.
	requestlog.Log[Request]
	// URL is the value for AWS_ENDPOINT_URL.
	URL string

	cloud     *url.URL
	server    *http.Server
	transport *http.Transport

	mu      sync.Mutex
	options Options
	random  *rand.Rand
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

// Writes returns the Requests that ask for a change.
func (f *Front) Writes() []Request {
	return slices.DeleteFunc(f.Requests(), func(r Request) bool { return !r.IsWrite() })
}

func (f *Front) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	request, options, fault := f.admit(describe(r, body))
	defer f.Done()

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
	request = f.Admit(func(number int) Request {
		request.Number = number
		return request
	})
	return request, f.options, f.options.Faults.draw(f.random, request)
}

func (f *Front) record(request Request, status int, injected bool) {
	request.Status, request.Injected = status, injected
	f.Revise(request.Number, request)
}
