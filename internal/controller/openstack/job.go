package openstack

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/controller"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/wait"
)

const (
	upstreamPrefix = "kube_service_"
	longestName    = 255
	// settleLimit allows for a cloud that boots two machines for each balancer.
	settleLimit = 20 * time.Minute
)

// job is the work for one Service.
type job struct {
	*cloud
	*controller.Request
	ctx context.Context
	// mark is the description of all that is made for it, and name what upstream's controller would call its balancer.
	mark, name string

	wishes   wishes
	ovn      bool
	method   string
	balancer balancer
}

func (c *cloud) newJob(ctx context.Context, r *controller.Request) *job {
	return &job{
		cloud: c, Request: r, ctx: ctx, mark: c.markOf(string(r.Service.UID)),
		name: shorten(upstreamPrefix + c.cluster.Name + "_" + r.Service.Namespace + "_" + r.Service.Name),
	}
}

func (c *cloud) markOf(key string) string { return rest.Mark(c.cluster.ID, rest.ServicePrefix+key) }

func shorten(name string) string { return name[:min(len(name), longestName)] }

// isUpstreamName reports whether upstream's controller would give a name to this Service, in a cluster of any name.
func (j *job) isUpstreamName(name string) bool {
	return name == j.name || strings.HasPrefix(name, upstreamPrefix) && strings.HasSuffix(name, "_"+j.Service.Namespace+"_"+j.Service.Name)
}

// find returns the things that pass a test. The query spares the cloud the others, unless a view needs them anyway.
func find[T any](j *job, of collection, query url.Values, test func(T) bool) ([]T, error) {
	if j.View == nil {
		items, err := list[T](j.ctx, j.cloud, of, query)
		return those(items, test), err
	}
	whole := url.Values{}
	if of == pools {
		whole.Set("limit", "50") // Each names all its members.
	}
	items, err := controller.Listed(j.View, of.path, func() ([]T, error) { return list[T](j.ctx, j.cloud, of, whole) })
	return those(items, test), err
}

// findOne returns nil if there is no thing with that ID.
func findOne[T any](j *job, of collection, id string, idOf func(T) string) (*T, error) {
	if id == "" {
		return nil, nil
	}
	if j.View != nil {
		// Another project's may be usable, and in no list.
		if found, err := find(j, of, nil, func(thing T) bool { return idOf(thing) == id }); len(found) > 0 || err != nil {
			return first(found, func(T) bool { return true }), err
		}
	}
	thing, err := get[T](j.ctx, j.cloud, of, id)
	if err != nil {
		return nil, rest.IgnoreGone(err)
	}
	return &thing, nil
}

// merged returns the fields of several values as one body.
func merged(parts ...any) fields {
	all := fields{}
	for _, part := range parts {
		var some fields
		content, _ := json.Marshal(part) // All parts are plain data.
		_ = json.Unmarshal(content, &some)
		maps.Copy(all, some)
	}
	return all
}

// write makes one change. One that is not known to have failed is never sent again: the next run lists first.
func write[T any](j *job, method string, of collection, id string, body any) (thing T, err error) {
	if err := j.MayWrite(); err != nil {
		return thing, err
	}
	verb := map[string]string{http.MethodPost: "creating a", http.MethodPut: "changing the", http.MethodDelete: "deleting the"}[method]
	slog.Info(verb+" "+of.noun, "id", id, "service", j.Service.Namespace+"/"+j.Service.Name)
	isPart := of.service == balancers.service && j.balancer.ID != ""
	for tries := 1; ; tries++ {
		thing, err = call[T](j.ctx, j.cloud, method, of, id, gophercloud.RequestOpts{JSONBody: body})
		// Someone else may just have changed the balancer.
		if !isPart || !rest.HasStatus(err, http.StatusConflict) || tries == 3 || j.settle() != nil {
			break
		}
	}
	if method == http.MethodDelete {
		err = rest.IgnoreGone(err)
	}
	if err != nil {
		return thing, fmt.Errorf("%s: %w", strings.TrimSpace(verb+" "+of.noun+" "+id), err)
	}
	if isPart {
		err = j.settle()
	}
	return thing, err
}

func create[T any](j *job, of collection, parts ...any) (T, error) {
	return write[T](j, http.MethodPost, of, "", fields{of.one: merged(parts...)})
}

func (j *job) update(of collection, id string, parts ...any) error {
	_, err := write[struct{}](j, http.MethodPut, of, id, fields{of.one: merged(parts...)})
	return err
}

func (j *job) delete(of collection, id string) error {
	if id == "" {
		return nil
	}
	_, err := write[struct{}](j, http.MethodDelete, of, id, nil)
	return err
}

// The provisioning states that last.
const active, broken, deleted = "ACTIVE", "ERROR", "DELETED"

// settle waits until Octavia has done its work on the balancer, and reads that again.
func (j *job) settle() error {
	return wait.Until(j.ctx, wait.Condition{
		What: "load balancer " + j.balancer.ID, Limit: settleLimit, Pause: 500 * time.Millisecond,
		Check: func(ctx context.Context) error {
			switch now, err := get[balancer](ctx, j.cloud, balancers, j.balancer.ID); {
			case rest.IsGone(err):
				j.balancer.Status = deleted
			case plan.IsTransient(err):
				return err
			case err != nil:
				return wait.Hopeless(err)
			default:
				if j.balancer = now; strings.HasPrefix(now.Status, "PENDING") {
					return fmt.Errorf("Octavia reports %s", now.Status)
				}
			}
			return nil
		},
	})
}
