//go:build linux

// Command awswatcher makes the instances of the lab's AWS real. It asks hack/aws/serve.py what
// exists, tells the data plane, and serves each VPC's metadata and DNS. It ends when its input does.
//
// It reads LAB_DIR, LAB_CLOUD_ROOT (the system that instances boot), LAB_API and LAB_AWS_CONTROL.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/slipway/slipway/test/lab/dataplane"
)

// rest lets a burst of writes end before the next look.
const rest = 200 * time.Millisecond

func main() {
	fmt.Fprintln(os.Stderr, "awswatcher:", run(context.Background()))
	os.Exit(1)
}

type watcher struct {
	plane  *dataplane.Plane
	layout layout
	// services are by the ID of their VPC.
	services map[string]*services
	// published is what the lab's own DNS has been told.
	published map[string]netip.Addr
}

func run(ctx context.Context) error {
	dir, root, api, control := os.Getenv("LAB_DIR"), os.Getenv("LAB_CLOUD_ROOT"), os.Getenv("LAB_API"), os.Getenv("LAB_AWS_CONTROL")
	if slices.Contains([]string{dir, root, api, control}, "") {
		return errors.New("a LAB_ variable is not set; `hack/lab aws` starts this program")
	}
	if err := dataplane.Isolate(dir); err != nil {
		return err
	}
	plane, err := dataplane.Start(ctx, dir, root)
	if err != nil {
		return err
	}
	w := watcher{plane: plane, layout: newLayout(api), services: map[string]*services{}, published: map[string]netip.Addr{}}
	for seen := -1; ; time.Sleep(rest) {
		c, err := awaitChange(ctx, control, seen)
		if err == nil {
			seen, err = c.Changes, w.follow(ctx, c)
		}
		if err != nil {
			seen = -1
		}
		// moto starts at the same time as this program.
		if err != nil && !errors.Is(err, syscall.ECONNREFUSED) {
			slog.Error("trying again", "cause", err)
			time.Sleep(time.Second)
		}
	}
}

func awaitChange(ctx context.Context, control string, seen int) (c cloud, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprint(control, "/world/", seen), nil)
	if err != nil {
		return c, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return c, fmt.Errorf("%w; see moto.log", err)
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&c)
	return c, err
}

func (w *watcher) follow(ctx context.Context, c cloud) error {
	for id, s := range w.services {
		// An instance must find its metadata from its first moment.
		if i := slices.IndexFunc(c.VPCs, func(v vpc) bool { return v.ID == id && len(v.Subnets) > 0 }); i >= 0 {
			s.follow(c, c.VPCs[i])
			continue
		}
		s.close()
		delete(w.services, id)
	}
	failures := []error{w.plane.Apply(w.layout.world(c))}
	for _, v := range c.VPCs {
		if w.services[v.ID] != nil || len(v.Subnets) == 0 {
			continue
		}
		s := &services{}
		s.follow(c, v)
		if err := w.plane.InRouter(v.ID, s.start); err != nil {
			failures = append(failures, fmt.Errorf("serving metadata and DNS in %s: %w", v.ID, err))
			continue
		}
		w.services[v.ID] = s
	}
	for name, addresses := range c.names("") {
		if len(addresses) == 0 || w.published[name] == addresses[0] {
			continue
		}
		// Route 53 has names, such as wildcards, that the lab's DNS refuses.
		if err := w.plane.AddName(ctx, name, addresses[0]); err != nil {
			slog.Warn("not published", "name", name, "cause", err)
		}
		w.published[name] = addresses[0]
	}
	return errors.Join(failures...)
}
