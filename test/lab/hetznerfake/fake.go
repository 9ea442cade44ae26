// Package hetznerfake stands in for Hetzner's Cloud API, below /v1, and for Robot, below /robot.
// It keeps state, and follows the public description of both; docs/lab.md says how far.
// It shares no code with the provider or with Hetzner's SDK.
package hetznerfake

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/slipway/slipway/test/lab/requestlog"
)

// The tokens. The first three open one project.
const (
	Token             = "lab-token-1"
	SecondToken       = "lab-token-2"
	ReadOnlyToken     = "lab-token-read-only"
	OtherProjectToken = "lab-token-of-another-project"
)

// Options say how the fake behaves. The zero value is a healthy Hetzner, but faster.
type Options struct {
	Faults Faults
	// Hook sees each request to the Cloud API before the faults do. Calls may overlap.
	Hook func(Request) Fault `json:"-"`
	// ActionTime is how long an action takes, by default 150 ms. Creating a server takes four times that.
	ActionTime time.Duration
	// Refill is the time in which the allowance of 3,600 requests gains one, by default a second.
	Refill time.Duration
	// PageSize lowers the largest page from 50.
	PageSize int
	// These, unless zero, are how many a project may have.
	ServerLimit, BalancerLimit int
	// SoldOut names server types that cannot be created. Only with ShowsSoldOut does their list say so.
	SoldOut      []string
	ShowsSoldOut bool
}

// Request is one that the fake has had.
type Request struct {
	Number int
	// Service is cloud or robot. Path is below the service's root, and has the query.
	Service, Method, Path, Body string
	// Status is 0 for a connection that was cut.
	Status int
	At     time.Time
}

// IsWrite reports whether the request asks for a change.
func (r Request) IsWrite() bool { return r.Method != http.MethodGet }

func (r Request) String() string {
	return fmt.Sprint(r.Method, " ", r.Service, " ", r.Status, " ", r.Path)
}

// Fake is an http.Handler.
type Fake struct {
	requestlog.Log[Request]
	// Journal, if set before the first request, gets a line for each.
	Journal io.Writer

	mux      *http.ServeMux
	contract *contract

	mu       sync.Mutex
	options  Options
	random   *rand.Rand
	projects map[string]*project
	numbers  map[string]int64
	robot    robot
	breaches []string
}

// New returns a fake with two empty projects. Unless the file at openAPI is absent, it holds every request and reply to that description.
func New(openAPI string) (*Fake, error) {
	f := &Fake{mux: http.NewServeMux(), numbers: map[string]int64{}, robot: newRobot()}
	first := f.newProject()
	f.projects = map[string]*project{Token: first, SecondToken: first, ReadOnlyToken: first, OtherProjectToken: f.newProject()}
	f.Set(Options{})
	for _, routes := range []map[string]handler{catalogRoutes, actionRoutes, simpleRoutes, serverRoutes, volumeRoutes, networkRoutes, firewallRoutes, balancerRoutes, certificateRoutes} {
		for pattern, handle := range routes {
			f.route(pattern, handle)
		}
	}
	f.routeCollections()
	f.routeRobot()
	f.route("/", func(*call) (int, object) {
		panic(refuse(http.StatusNotFound, "not_found", "the fake has no such call"))
	})
	var err error
	f.contract, err = loadContract(openAPI)
	return f, err
}

func (f *Fake) ServeHTTP(w http.ResponseWriter, r *http.Request) { f.mux.ServeHTTP(w, r) }

// Set replaces the options, and restarts the faults from their seed.
func (f *Fake) Set(options Options) {
	f.mu.Lock()
	defer f.mu.Unlock()
	options.ActionTime, options.Refill = cmp.Or(options.ActionTime, 150*time.Millisecond), cmp.Or(options.Refill, time.Second)
	f.options, f.random = options, rand.New(rand.NewPCG(options.Faults.Seed, 0))
}

// Validates reports whether the fake has the API's description.
func (f *Fake) Validates() bool { return f.contract != nil }

// Breaches returns each way in which a request or a reply has left that description.
func (f *Fake) Breaches() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return append([]string{}, f.breaches...)
}

type object = map[string]any

// call is one request to the Cloud API, under the fake's lock.
type call struct {
	*project
	*http.Request
	body []byte
}

// handler ends a call that is refused by panicking with a refusal, before it has changed anything.
type handler func(*call) (status int, reply object)

type refusal struct {
	status        int
	code, message string
}

func refuse(status int, code, format string, args ...any) refusal {
	return refusal{status, code, fmt.Sprintf(format, args...)}
}

// require refuses the call with a 422 unless the condition holds.
func require(condition bool, code, format string, args ...any) {
	if !condition {
		panic(refuse(http.StatusUnprocessableEntity, code, format, args...))
	}
}

const invalid = "invalid_input"

func (c *call) decode(into any) {
	if err := json.Unmarshal(c.body, into); err != nil {
		panic(refuse(http.StatusBadRequest, "json_error", "%v", err))
	}
}

func (f *Fake) admit(service string, r *http.Request, body []byte) Request {
	return f.Admit(func(number int) Request {
		path := strings.TrimPrefix(strings.TrimPrefix(r.URL.RequestURI(), "/v1"), "/robot")
		return Request{Number: number, Service: service, Method: r.Method, Path: path, Body: string(body), At: time.Now()}
	})
}

func (f *Fake) finish(w http.ResponseWriter, request Request, status int, reply []byte) {
	request.Status = status
	if f.Revise(request.Number, request); f.Journal != nil {
		fmt.Fprintln(f.Journal, request)
	}
	if status == 0 {
		panic(http.ErrAbortHandler)
	}
	if len(reply) > 0 {
		w.Header().Set("Content-Type", "application/json")
	}
	w.WriteHeader(status)
	_, _ = w.Write(reply) // the client may be gone
}

// route takes a pattern such as "GET /servers/{id}", which is also the operation's name in the description.
func (f *Fake) route(pattern string, handle handler) {
	f.mux.HandleFunc(strings.Replace(pattern, "/", "/v1/", 1), func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		request := f.admit("cloud", r, body)
		defer f.Done()
		fault := f.faultFor(request)
		r.Body = io.NopCloser(bytes.NewReader(body))
		breach := f.contract.checkRequest(pattern, r)
		if breach != nil {
			handle = func(*call) (int, object) { panic(refuse(http.StatusBadRequest, invalid, "%v", breach)) }
		}
		status, reply := f.answer(&call{Request: r, body: body}, w.Header(), fault, handle)
		if breach = cmp.Or(breach, f.contract.checkReply(pattern, r, status, reply)); breach != nil {
			f.mu.Lock()
			f.breaches = append(f.breaches, fmt.Sprintf("%s %s: %v", r.Method, request.Path, breach))
			f.mu.Unlock()
			fmt.Fprintln(cmp.Or[io.Writer](f.Journal, io.Discard), r.Method, "BREACH", request.Path, strconv.Quote(breach.Error()))
		}
		if fault.After != nil {
			fault.After()
		}
		if fault.LoseReply {
			status, reply = fault.Status, nil
		}
		f.finish(w, request, status, reply)
	})
}

func (f *Fake) answer(c *call, header http.Header, fault Fault, handle handler) (status int, reply []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer func() {
		switch r := recover().(type) {
		case nil:
		case refusal:
			status, reply = r.status, encode(object{"error": object{"code": r.code, "message": r.message, "details": nil}})
		default:
			panic(r)
		}
	}()
	token := strings.TrimPrefix(c.Header.Get("Authorization"), "Bearer ")
	if c.project = f.projects[token]; c.project == nil {
		panic(refuse(http.StatusUnauthorized, "unauthorized", "unable to authenticate"))
	}
	c.advance()
	c.spend(header, fault)
	switch {
	case fault.Code != "" && !fault.LoseReply:
		panic(refuse(fault.Status, fault.Code, "the lab has caused this"))
	case token == ReadOnlyToken && c.Method != http.MethodGet:
		panic(refuse(http.StatusForbidden, "forbidden", "insufficient permissions for this request"))
	}
	c.doomed = fault.FailAction
	status, body := handle(c)
	if body == nil {
		return status, nil
	}
	return status, encode(body)
}

func encode(value any) []byte {
	content, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return content
}
