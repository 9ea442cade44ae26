package apiproxy

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/slipway/slipway/test/lab/requestlog"
)

// Options say how a Front differs from the cloud behind it. The zero value only counts.
type Options struct {
	// Host is the IP address to listen on, by default loopback. Machines can reach $LAB_GATEWAY.
	Host string
	// TLS serves HTTPS, with a certificate from a new CA.
	TLS bool

	Faults Faults
	// Hook sees each request before the faults and the cloud do. Calls may overlap.
	Hook func(Request) Action
	// PageSize caps the pages of every list that has a way to ask for the next.
	PageSize int
	// TokenUses is how many requests a token is good for. After that it gets 401.
	TokenUses int

	// MaxMicroversion, such as "2.38", is the newest that Nova offers and accepts.
	MaxMicroversion string
	// HiddenServices, such as LoadBalancer, are not in the catalog and answer 404.
	HiddenServices []string
	// HiddenExtensions are the aliases of extensions that Neutron lacks.
	HiddenExtensions []string
}

// Front is a private way to a Gateway. The catalog and the links that it returns lead back to it.
type Front struct {
	// Log has every request, those to the object store too.
	requestlog.Log[Request]
	// URL is its scheme and address.
	URL string
	// CA is the PEM certificate that clients must trust, under Options.TLS.
	CA []byte

	gateway   *url.URL
	server    *http.Server
	transport *http.Transport

	mu      sync.Mutex
	options Options
	random  *rand.Rand
	uses    map[string]int // by token
	expired map[string]bool
}

// Start starts a Front for the Gateway at this URL, which is $LAB_API in a lab.
func Start(gateway string, options Options) (*Front, error) {
	target, err := url.Parse(gateway)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(options.Host, "127.0.0.1"), "0"))
	if err != nil {
		return nil, err
	}
	f := &Front{
		URL: "http://" + listener.Addr().String(), gateway: target, uses: map[string]int{}, expired: map[string]bool{},
		transport: &http.Transport{MaxIdleConnsPerHost: 32, DisableCompression: true},
	}
	f.Set(options)
	if options.TLS {
		var certificate tls.Certificate
		if certificate, f.CA, err = newCertificate(listener.Addr().(*net.TCPAddr).IP); err != nil {
			return nil, errors.Join(err, listener.Close())
		}
		f.URL = "https://" + listener.Addr().String()
		listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}})
	}
	// Clients that are killed, or that distrust the CA, are what tests come for.
	f.server = &http.Server{Handler: http.HandlerFunc(f.serve), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = f.server.Serve(listener) }() // it ends with Close
	return f, nil
}

// AuthURL returns the value for OS_AUTH_URL.
func (f *Front) AuthURL() string { return f.URL + AuthPath }

// Close stops the Front.
func (f *Front) Close() {
	f.server.Close()
	f.Settle()
	f.transport.CloseIdleConnections()
}

// Set replaces the options, but for Host and TLS, and restarts the faults from their seed.
func (f *Front) Set(options Options) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.options, f.random = options, rand.New(rand.NewPCG(options.Faults.Seed, 0))
}

// CloudRequests is Requests without those to the object store, where the state is.
func (f *Front) CloudRequests() []Request {
	return slices.DeleteFunc(f.Requests(), func(r Request) bool { return r.Service == ObjectStore })
}

// Writes returns the CloudRequests that ask for a change.
func (f *Front) Writes() []Request {
	return slices.DeleteFunc(f.CloudRequests(), func(r Request) bool { return !r.IsWrite() })
}

// ExpireTokens makes every token that the Front has seen get 401. A hook may call it.
func (f *Front) ExpireTokens() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for token := range f.uses {
		f.expired[token] = true
	}
}

func (f *Front) serve(w http.ResponseWriter, r *http.Request) {
	request := describe(r)
	if request.Service != ObjectStore {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		request.Body, r.Body = string(body), io.NopCloser(bytes.NewReader(body))
	}
	request, options, fault := f.admit(request)
	defer f.Done()

	var action Action
	if options.Hook != nil {
		action = options.Hook(request)
	}
	if !action.injects() {
		action.Status, action.LoseReply = fault.Status, fault.LoseReply
	}
	if !f.useToken(r.Header.Get(tokenHeader)) {
		action = Action{Status: http.StatusUnauthorized}
	}
	if action.Status != 0 && !action.LoseReply {
		f.answer(w, request, action)
	} else if status, message := options.refusal(request, r.Header); status != 0 {
		f.record(request, status, false)
		writeError(w, request.Service, status, message)
	} else {
		f.forward(w, r, request, options, action)
	}
}

func (f *Front) forward(w http.ResponseWriter, r *http.Request, request Request, options Options, action Action) {
	errLost := errors.New("the reply is lost")
	proxy := httputil.ReverseProxy{
		Transport: f.transport, ErrorLog: f.server.ErrorLog,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out = p.Out.WithContext(context.WithoutCancel(p.Out.Context()))
			p.SetURL(f.gateway)
			p.Out.URL.RawQuery = capPage(request, options.PageSize)
			options.capLatest(p.Out.Header)
		},
		ModifyResponse: func(reply *http.Response) error {
			if action.After != nil {
				action.After()
			}
			if action.LoseReply {
				return errLost
			}
			f.noteToken(reply.Header.Get("X-Subject-Token"))
			f.record(request, reply.StatusCode, false)
			if err := editBody(reply, request.Service, func(body []byte) []byte { return options.age(request, body) }); err != nil {
				return err
			}
			return relink(reply, request.Service, strings.NewReplacer(f.gateway.String(), f.URL))
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			if errors.Is(err, errLost) {
				f.answer(w, request, action)
				return
			}
			f.record(request, http.StatusBadGateway, false)
			writeError(w, request.Service, http.StatusBadGateway, err.Error())
		},
	}
	proxy.ServeHTTP(w, r)
}

// answer gives the client what an action asks for, in place of the cloud's reply.
func (f *Front) answer(w http.ResponseWriter, request Request, action Action) {
	f.record(request, action.Status, true)
	if action.Status == 0 {
		panic(http.ErrAbortHandler)
	}
	writeError(w, request.Service, action.Status, cmp.Or(action.Message, http.StatusText(action.Status)))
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

func (f *Front) noteToken(token string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, seen := f.uses[token]; !seen && token != "" {
		f.uses[token] = 0
	}
}

// useToken reports whether a request with this token, or with none, may pass.
func (f *Front) useToken(token string) bool {
	if token == "" {
		return true
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.uses[token]++
	if f.options.TokenUses > 0 && f.uses[token] > f.options.TokenUses {
		f.expired[token] = true
	}
	return !f.expired[token]
}
