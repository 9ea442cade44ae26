package join

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/slipway/slipway/internal/awsapi"
	"github.com/slipway/slipway/internal/pull"
)

// groupTag is set by Auto Scaling alone.
const groupTag = "aws:autoscaling:groupName"

var instanceSession = regexp.MustCompile(`^([^:]+):(i-[0-9a-f]+)$`)

// identify returns the worker that made a proof. Only a caller whom STS knows as an instance of
// this account gets as far as a call to EC2.
func (s *Issuer) identify(ctx context.Context, proof awsapi.Proof, bound map[string]string, from netip.Addr) (none awsapi.Instance, err error) {
	caller, err := s.AWS.Verify(ctx, proof, bound)
	if errors.Is(err, awsapi.ErrBadProof) {
		return none, refuse(http.StatusUnauthorized, "%v", err)
	} else if err != nil {
		return none, fmt.Errorf("asking STS: %w", err)
	}
	session := instanceSession.FindStringSubmatch(caller.UserID)
	if caller.Account != s.Account || session == nil {
		return none, refuse(http.StatusForbidden, "%s is not an instance in the cluster's account", caller.ARN)
	}
	instance, err := s.worker(ctx, session[2], from)
	if err != nil {
		return none, err
	}
	// Whoever may assume some role can name the session like an instance.
	if has, err := s.roles.has(ctx, s.AWS, instance.Profile, session[1]); err != nil {
		return none, fmt.Errorf("reading the instance profile: %w", err)
	} else if !has {
		return none, refuse(http.StatusForbidden, "%s is not the role of %s's instance profile", caller.ARN, instance.ID)
	}

	var group awsapi.Group
	if name := instance.Tags[groupTag]; name != "" {
		if group, err = s.AWS.Group(ctx, name); err != nil && !errors.Is(err, awsapi.ErrNotFound) {
			return none, fmt.Errorf("reading the Auto Scaling group: %w", err)
		}
	}
	state := group.Instances[instance.ID]
	if !s.marksWorker(group.Tags) || state != "InService" && state != "Standby" && !strings.HasPrefix(state, "Pending") {
		return none, refuse(http.StatusForbidden, "%s is in none of this cluster's Auto Scaling groups of workers", instance.ID)
	}
	return instance, nil
}

func (s *Issuer) marksWorker(tags awsapi.Tags) bool {
	return tags[pull.TagCluster] == s.ClusterID && tags[pull.TagRole] == pull.RoleWorker
}

// worker returns an instance if it is a current worker, and the one that is calling.
func (s *Issuer) worker(ctx context.Context, id string, from netip.Addr) (none awsapi.Instance, err error) {
	if err := s.limits.awaitCloud(ctx); err != nil {
		return none, refuse(http.StatusTooManyRequests, "too many workers ask at once")
	}
	instance, err := s.AWS.Instance(ctx, id)
	switch {
	case err != nil && !errors.Is(err, awsapi.ErrNotFound):
		return none, fmt.Errorf("asking EC2: %w", err)
	case err != nil || instance.Ended() || !s.marksWorker(instance.Tags):
		return none, refuse(http.StatusForbidden, "EC2 does not list %s as a current worker of this cluster", id)
	case !from.IsValid() || instance.Address != from:
		return none, refuse(http.StatusForbidden, "%s is not the private address of %s", from, id)
	}
	return instance, nil
}

// limits keeps callers from using up the account's share of the cloud's API.
type limits struct {
	mu      sync.Mutex
	callers map[netip.Addr]*rate.Limiter
	cloud   *rate.Limiter
}

func (l *limits) admit(from netip.Addr) bool {
	const mostCallers = 1 << 14
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.callers == nil || len(l.callers) > mostCallers {
		l.callers = map[netip.Addr]*rate.Limiter{}
	}
	if l.callers[from] == nil {
		l.callers[from] = rate.NewLimiter(0.5, 20)
	}
	return l.callers[from].Allow()
}

// awaitCloud keeps three issuers well below the 20 calls a second that EC2 allows.
func (l *limits) awaitCloud(ctx context.Context) error {
	l.mu.Lock()
	if l.cloud == nil {
		l.cloud = rate.NewLimiter(3, 20)
	}
	l.mu.Unlock()
	return l.cloud.Wait(ctx)
}

// roles remembers the roles of instance profiles for a minute, since IAM allows few calls.
type roles struct {
	mu        sync.Mutex
	since     time.Time
	byProfile map[string][]awsapi.Role
}

func (r *roles) has(ctx context.Context, aws *awsapi.Client, profile, roleID string) (bool, error) {
	if profile == "" {
		return false, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.since) > time.Minute {
		r.since, r.byProfile = time.Now(), map[string][]awsapi.Role{}
	}
	if len(r.byProfile[profile]) == 0 {
		found, err := aws.ProfileRoles(ctx, profile)
		if err != nil {
			return false, err
		}
		r.byProfile[profile] = found
	}
	return slices.ContainsFunc(r.byProfile[profile], func(role awsapi.Role) bool { return role.ID == roleID }), nil
}
