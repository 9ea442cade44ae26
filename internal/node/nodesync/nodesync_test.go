package nodesync

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/slipway/slipway/internal/awsapi"
)

// oneAnswer is an EC2 that says the same of every instance.
type oneAnswer struct {
	Cloud
	state string
	err   error
}

func (c oneAnswer) Instance(context.Context, string) (awsapi.Instance, error) {
	return awsapi.Instance{State: c.state}, c.err
}

func TestUnknownIsNotGone(t *testing.T) {
	for name, c := range map[string]struct {
		cloud                      oneAnswer
		notReady, saidBefore, want bool
	}{
		"terminated, twice":           {oneAnswer{state: "terminated"}, false, true, true},
		"terminated, once":            {oneAnswer{state: "terminated"}, true, false, false},
		"stopped":                     {oneAnswer{state: "stopped"}, true, true, false},
		"only missing from the list":  {oneAnswer{state: "running"}, true, true, false},
		"not found, and not Ready":    {oneAnswer{err: awsapi.ErrNotFound}, true, true, true},
		"not found, but its Node is":  {oneAnswer{err: awsapi.ErrNotFound}, false, true, false},
		"EC2 fails, and it is silent": {oneAnswer{err: errors.New("throttled")}, true, true, false},
	} {
		r := round{Keeper: &Keeper{Cloud: c.cloud, gone: map[string]time.Time{}}, before: map[string]time.Time{}}
		if c.saidBefore {
			r.before["i-1"] = time.Now().Add(-confirmation)
		}
		if got, _ := r.isGone(t.Context(), "i-1", c.notReady); got != c.want {
			t.Errorf("%s: gone is %t", name, got)
		}
	}
}
