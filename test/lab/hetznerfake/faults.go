package hetznerfake

import (
	"math"
	"net/http"
	"strconv"
	"time"
)

// Fault is what goes wrong with one request. With the zero value, nothing does.
type Fault struct {
	// Status and Code are an error in place of the call, unless LoseReply is set.
	Status int
	Code   string
	// Reset is when a 429 says that the allowance is whole again, by default in a second.
	Reset time.Duration
	// LoseReply lets the call happen, then answers with a bare Status or, without one, cuts the connection.
	LoseReply bool
	// FailAction names the command whose action, if the call starts one, is to fail. AnyAction is for the first.
	FailAction string
	// After runs when the call has happened and the client has heard nothing yet.
	After func()
}

// AnyAction is a value of Fault.FailAction.
const AnyAction = "*"

// Faults are the shares of requests, from 0 to 1, that fail in each way. The last three happen to writes only.
type Faults struct {
	// Seed decides the sequence of faults. Which request meets which depends on their order.
	Seed                            uint64
	TooMany, ServerError            float64
	Locked, LostReply, FailedAction float64
}

func (f *Fake) faultFor(request Request) (fault Fault) {
	f.mu.Lock()
	hook, shares, roll, pick := f.options.Hook, f.options.Faults, f.random.Float64(), f.random.IntN(6)
	f.mu.Unlock()
	if hook != nil {
		fault = hook(request)
	}
	if fault.Code != "" || fault.LoseReply || fault.FailAction != "" {
		return fault
	}
	for _, kind := range []struct {
		share     float64
		onlyWrite bool
		fault     Fault
	}{
		{shares.TooMany, false, Fault{Status: http.StatusTooManyRequests, Code: "rate_limit_exceeded"}},
		{shares.ServerError, false, Fault{Status: []int{500, 502, 503}[pick%3], Code: []string{"server_error", "bad_gateway", "unavailable"}[pick%3]}},
		{shares.Locked, true, Fault{Status: []int{423, 409}[pick%2], Code: []string{"locked", "conflict"}[pick%2]}},
		{shares.LostReply, true, Fault{Status: []int{0, http.StatusGatewayTimeout}[pick%2], LoseReply: true}},
		{shares.FailedAction, true, Fault{FailAction: AnyAction}},
	} {
		if roll -= kind.share; roll >= 0 {
			continue
		}
		if kind.fault.After = fault.After; request.IsWrite() || !kind.onlyWrite {
			return kind.fault
		}
		break
	}
	return fault
}

const allowance = 3600

// Spend leaves the first project so many requests, as if its other users had made the rest.
func (f *Fake) Spend(left int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := f.projects[Token]
	p.left, p.counted = float64(left), time.Now()
}

// spend takes a request from the project's allowance, which fills steadily.
func (p *project) spend(header http.Header, fault Fault) {
	now, refill := time.Now(), p.options.Refill
	p.left, p.counted = min(allowance, p.left+float64(max(0, now.Sub(p.counted)))/float64(refill)), now
	spent := p.left < 1
	if !spent {
		p.left--
	}
	left, untilFull := int(p.left), time.Duration((allowance-p.left)*float64(refill))
	if fault.Status == http.StatusTooManyRequests {
		left, untilFull = 0, fault.Reset
	}
	header.Set("RateLimit-Limit", strconv.Itoa(allowance))
	header.Set("RateLimit-Remaining", strconv.Itoa(left))
	header.Set("RateLimit-Reset", strconv.FormatInt(now.Unix()+int64(max(1, math.Ceil(untilFull.Seconds()))), 10))
	if spent {
		panic(refuse(http.StatusTooManyRequests, "rate_limit_exceeded", "limit of %d requests per hour reached", allowance))
	}
}
