package hetzner

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/slipway/slipway/internal/cloud/hetzner/robot"
	"github.com/slipway/slipway/internal/controller"
)

const (
	// robotSpacing allows 150 lists an hour, and leaves the rest of Robot's 200 to the account's other users.
	robotSpacing = 24 * time.Second
	// robotPause follows a refused login or a rate limit. With it, there are never three failed logins in ten minutes.
	robotPause = 330 * time.Second
)

var errNoRobot = fmt.Errorf("%w to Robot; put robot_user and robot_password into its Secret", controller.ErrUnseen)

// dedicatedList keeps Robot's list of servers.
type dedicatedList struct {
	*config
	cluster controller.Cluster

	mu      controller.Lock
	servers []robot.Server
	err     error
	// asOf is when the last request began, and next the earliest time for another.
	asOf, next time.Time
}

// get asks again once the list has the age of HROBOT_PERIOD, and for Exact as soon as it may.
func (d *dedicatedList) get(ctx context.Context, freshness controller.Freshness) ([]robot.Server, time.Time, error) {
	if d.robotUser == "" {
		return nil, time.Time{}, errNoRobot
	}
	defer d.mu.Hold()()
	isDue := freshness == controller.Exact || d.err != nil || time.Since(d.asOf) >= d.robotPeriod
	if isDue && !time.Now().Before(d.next) && !errors.Is(d.err, robot.ErrLoginFailed) {
		d.refresh(ctx)
	}
	return d.servers, d.asOf, d.err
}

func (d *dedicatedList) refresh(ctx context.Context) {
	later, err := d.cluster.Turns.Take(ctx, robotSpacing)
	if d.next = later; err != nil {
		d.servers, d.err, d.next = nil, err, time.Now().Add(time.Second)
		return
	}
	if !later.IsZero() {
		if d.asOf.IsZero() {
			d.err = fmt.Errorf("Robot allows few requests and failed logins, so the next waits until %s", later.UTC().Format("15:04:05 MST"))
		}
		return
	}
	d.asOf, d.next = time.Now(), time.Now().Add(robotSpacing)
	// Cut short, a request could be a failed login that nobody has heard of.
	ctx = context.WithoutCancel(ctx)
	if d.servers, d.err = d.poll(ctx); errors.Is(d.err, robot.ErrLoginFailed) || robot.IsRateLimit(d.err) {
		d.next, d.err = time.Now().Add(robotPause), errors.Join(d.err, d.cluster.Turns.Hold(ctx, robotPause))
	}
}

func (d *dedicatedList) poll(ctx context.Context) ([]robot.Server, error) {
	return robot.New(d.robotEndpoint, d.robotUser, d.robotPassword).Poll(ctx, d.cluster.Meter("robot", http.DefaultTransport))
}
