//go:build linux

// Command hetznerwatcher serves the lab's Hetzner, and makes its servers real. It ends when its input does.
//
// It reads LAB_DIR, LAB_API (where to serve), LAB_HETZNER_CONTROL (the same, for tests' orders), LAB_HETZNER_OPENAPI,
// LAB_AUTHORIZED_KEY and LAB_CLOUD_ROOT (the system that servers boot; without it, none does).
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/slipway/slipway/test/lab/dataplane"
	"github.com/slipway/slipway/test/lab/hetznerfake"
)

func main() {
	fmt.Fprintln(os.Stderr, "hetznerwatcher:", run(context.Background()))
	os.Exit(1)
}

func run(ctx context.Context) error {
	dir, root := os.Getenv("LAB_DIR"), os.Getenv("LAB_CLOUD_ROOT")
	api, err := netip.ParseAddrPort(os.Getenv("LAB_API"))
	if err != nil {
		return fmt.Errorf("LAB_API: %w; `hack/lab hetzner` starts this program", err)
	}
	if err := dataplane.Isolate(dir); err != nil {
		return err
	}
	fake, err := hetznerfake.New(os.Getenv("LAB_HETZNER_OPENAPI"))
	if err != nil {
		return err
	}
	if fake.Journal, err = os.OpenFile(filepath.Join(dir, "api.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644); err != nil {
		return err
	}
	var ready atomic.Bool
	ended := make(chan error, 2)
	for address, handler := range map[string]http.Handler{api.String(): fake, os.Getenv("LAB_HETZNER_CONTROL"): control(fake, &ready)} {
		go func() {
			ended <- (&http.Server{Addr: address, Handler: handler, ReadHeaderTimeout: time.Minute}).ListenAndServe()
		}()
	}
	if root != "" {
		plane, err := dataplane.Start(ctx, dir, root)
		if err != nil {
			return err
		}
		go follow(plane, fake, site{resolver: api.Addr(), key: os.Getenv("LAB_AUTHORIZED_KEY")})
		for _, address := range slices.Concat(dedicatedAddresses(), hetznerfake.ForeignHosts) {
			awaitSSH(address)
		}
	}
	ready.Store(true)
	return <-ended
}

func follow(plane *dataplane.Plane, fake *hetznerfake.Fake, s site) {
	for applied := (dataplane.World{}); ; time.Sleep(50 * time.Millisecond) {
		world := s.around(fake.World())
		if reflect.DeepEqual(world, applied) {
			continue
		}
		applied = world
		if err := plane.Apply(world); err != nil {
			slog.Error("trying again", "cause", err)
			applied = dataplane.World{}
			time.Sleep(time.Second)
		}
	}
}

// awaitSSH leaves the deadline to the lab, which waits for this program.
func awaitSSH(address netip.Addr) {
	for ; ; time.Sleep(100 * time.Millisecond) {
		if conn, err := net.DialTimeout("tcp", netip.AddrPortFrom(address, 22).String(), time.Second); err == nil {
			conn.Close()
			return
		}
	}
}

// control lets tests see and steer the fake.
func control(fake *hetznerfake.Fake, ready *atomic.Bool) http.Handler {
	mux := http.NewServeMux()
	show := func(path string, value func() any) {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(value()) })
	}
	show("/ready", func() any { return ready.Load() })
	show("/inventory", func() any { return fake.Inventory() })
	show("/breaches", func() any { return fake.Breaches() })
	mux.HandleFunc("PUT /options", func(w http.ResponseWriter, r *http.Request) {
		var options hetznerfake.Options
		if err := json.NewDecoder(io.LimitReader(r.Body, 1<<20)).Decode(&options); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		fake.Set(options)
	})
	return mux
}
