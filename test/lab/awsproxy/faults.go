package awsproxy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"html"
	"math/rand/v2"
	"net/http"
	"slices"
)

// Action is what a Front does with one request. The zero value passes it on.
type Action struct {
	// Code answers with this error, in the service's own form. The cloud never sees the request, unless LoseReply is set.
	Code, Message string
	// Status is that error's, by default 400.
	Status int
	// LoseReply lets the cloud act, then answers with Code or, without one, cuts the connection.
	LoseReply bool
	// After runs when the cloud has answered and the client has heard nothing yet.
	After func()
}

func (a Action) injects() bool { return a.Code != "" || a.LoseReply }

// Throttle returns the way in which a service says that it has had too many requests.
func Throttle(service string) Action {
	switch service {
	case EC2:
		return Action{Code: "RequestLimitExceeded", Message: "Request limit exceeded.", Status: http.StatusServiceUnavailable}
	case S3:
		return Action{Code: "SlowDown", Message: "Please reduce your request rate.", Status: http.StatusServiceUnavailable}
	case SSM:
		return Action{Code: "ThrottlingException", Message: "Rate exceeded"}
	}
	return Action{Code: "Throttling", Message: "Rate exceeded"}
}

// Faults are the shares of requests, from 0 to 1, that fail in each way.
type Faults struct {
	// Seed decides the sequence of faults. Which request meets which depends on their order.
	Seed uint64
	// Throttled and ServerError are answers to a request that does not happen.
	Throttled, ServerError float64
	// LostReply is a cut connection or a 500 after a write that has happened.
	LostReply float64
	// Spared services meet no fault.
	Spared []string
}

func (f Faults) draw(random *rand.Rand, request Request) Action {
	failure := Action{Code: "InternalError", Message: "An internal error has occurred.", Status: http.StatusInternalServerError}
	switch roll := random.Float64(); {
	case slices.Contains(f.Spared, request.Service):
	case roll < f.Throttled:
		return Throttle(request.Service)
	case roll < f.Throttled+f.ServerError:
		return failure
	case roll < f.Throttled+f.ServerError+f.LostReply && request.IsWrite():
		lost := []Action{{}, failure}[random.IntN(2)]
		lost.LoseReply = true
		return lost
	}
	return Action{}
}

func (a Action) status() int { return cmp.Or(a.Status, http.StatusBadRequest) }

func (a Action) writeError(w http.ResponseWriter, service string) {
	detail := fmt.Sprintf("<Code>%s</Code><Message>%s</Message>", a.Code, html.EscapeString(a.Message))
	body, kind := "<ErrorResponse><Error><Type>Sender</Type>"+detail+"</Error></ErrorResponse>", "text/xml"
	switch service {
	case EC2:
		body = "<Response><Errors><Error>" + detail + "</Error></Errors></Response>"
	case S3:
		body = "<Error>" + detail + "</Error>"
	case SSM:
		data, _ := json.Marshal(map[string]string{"__type": a.Code, "message": a.Message}) // strings always encode
		body, kind = string(data), "application/x-amz-json-1.1"
	}
	w.Header().Set("Content-Type", kind)
	w.WriteHeader(a.status())
	_, _ = w.Write([]byte(body)) // the client may be gone
}
