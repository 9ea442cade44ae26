//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/openstack"
	"github.com/slipway/slipway/internal/cloud/openstack/auth"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/state"
	"github.com/slipway/slipway/test/lab/apiproxy"
)

// requestsCase counts what an update with nothing to change asks of OpenStack.
const requestsCase = "requests"

const (
	mostRequests   = 40
	cloudCluster   = "bench.k8s.local"
	manyWorkers    = 50
	imageOfNothing = "inert"
)

// tally is the requests of one update.
type tally struct {
	name string
	// pages counts the requests for a further page of a list, which are among all.
	all, pages, writes int
}

func count(name string, requests []apiproxy.Request) tally {
	t := tally{name: name, all: len(requests)}
	for _, r := range requests {
		fmt.Fprintln(os.Stderr, name+":", r)
		if r.IsWrite() {
			t.writes++
		} else if strings.Contains(r.Query, "marker=") {
			t.pages++
		}
	}
	return t
}

// printTallies holds the last tally to the one before it, which is of the same cluster with fewer workers.
func printTallies(to io.Writer, tallies []tally) {
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "NO-CHANGE UPDATE\tREQUESTS\tFOR PAGING\tWRITES\tTARGET\tRESULT")
	for i, t := range tallies {
		target, verdict := mostRequests, "met"
		if i > 0 && i == len(tallies)-1 {
			target = min(target, tallies[i-1].all-tallies[i-1].pages) + t.pages
		}
		if t.all > target || t.writes > 0 {
			verdict = "MISSED"
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%s\n", t.name, t.all, t.pages, t.writes, target, verdict)
	}
}

// countRequests runs in the OpenStack lab. Fifty machines do not fit there, so after a real
// cluster it builds one of servers that boot nothing, through the provider alone.
func countRequests(ctx context.Context) error {
	home, err := os.MkdirTemp("", "slipway-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	front, err := apiproxy.Start(os.Getenv("LAB_API"), apiproxy.Options{Host: os.Getenv("LAB_GATEWAY")})
	if err != nil {
		return err
	}
	defer front.Close()
	if err := os.Setenv("OS_AUTH_URL", front.AuthURL()); err != nil {
		return err
	}
	whole, config, err := countCommand(ctx, front, home)
	if err != nil {
		return err
	}
	parts, err := countProvider(ctx, front, config)
	if err == nil {
		printTallies(os.Stdout, append([]tally{whole}, parts...))
	}
	return err
}

func countCommand(ctx context.Context, front *apiproxy.Front, home string) (t tally, config spec.Config, err error) {
	store := filepath.Join(home, "state")
	run := func(args ...string) error {
		command := exec.CommandContext(ctx, "slipway", append(args, "--name", cloudCluster, "--state", store, "--yes")...)
		command.Env = append(os.Environ(), "KUBECONFIG="+filepath.Join(home, "kubeconfig"))
		command.Stdout, command.Stderr = os.Stderr, os.Stderr
		if err := command.Run(); err != nil {
			return fmt.Errorf("slipway %s: %w", args[0], err)
		}
		return nil
	}
	size := os.Getenv("LAB_CLOUD_SIZE")
	if err := run("create", "cluster", "--cloud", "openstack", "--zones", os.Getenv("LAB_CLOUD_ZONES"), "--network-cidr", "10.0.0.0/16",
		"--image", os.Getenv("LAB_CLOUD_IMAGE"), "--control-plane-count=3", "--node-count=2", "--control-plane-size", size, "--node-size", size,
		"--api-loadbalancer-type", "public", "--topology", "private", "--bastion", "--os-ext-net", "public",
		"--networking", "builtin", "--ssh-public-key", os.Getenv("LAB_SSH_KEY")+".pub"); err != nil {
		return t, config, err
	}
	front.Reset()
	if err := run("update", "cluster"); err != nil {
		return t, config, err
	}
	t = count("3+2, the command", front.CloudRequests())
	stored, err := state.Open(store)
	if err != nil {
		return t, config, err
	}
	entry, err := stored.Load(ctx, cloudCluster)
	if err != nil {
		return t, config, err
	}
	return t, entry.Config, run("delete", "cluster")
}

func countProvider(ctx context.Context, front *apiproxy.Front, config spec.Config) (tallies []tally, err error) {
	credential, err := auth.FromEnvironment()
	if err != nil {
		return nil, err
	}
	if err := liftQuota(ctx, credential); err != nil {
		return nil, fmt.Errorf("lifting Nova's quota: %w", err)
	}
	request := cloud.Request{ClusterID: strings.ToLower(rand.Text()), Config: config, LoginKey: config.PublicKeys()[0]}
	for _, workers := range []int{2, manyWorkers} {
		for i := range config.Groups {
			group := &config.Groups[i]
			if group.Spec.Image = imageOfNothing; group.Spec.Role == spec.GroupNode {
				group.Spec.MinSize, group.Spec.MaxSize = &workers, &workers
				group.Metadata.Annotations = map[string]string{"openstack.kops.io/serverGroupAffinity": "soft-anti-affinity"}
			}
		}
		// The first update builds, and the second is counted.
		for range 2 {
			front.Reset()
			if err := update(ctx, credential, request); err != nil {
				return nil, err
			}
		}
		tallies = append(tallies, count(fmt.Sprintf("3+%d, the provider", workers), front.CloudRequests()))
	}
	return tallies, nil
}

func update(ctx context.Context, credential auth.Credential, request cloud.Request) error {
	session, err := auth.SignIn(ctx, credential)
	if err != nil {
		return err
	}
	provider, err := openstack.New(session)
	if err != nil {
		return err
	}
	survey, err := provider.Survey(ctx, request)
	if err == nil {
		_, err = provider.Build(ctx, survey, nil)
	}
	return err
}

// liftQuota has the lab's admin make room for the workers.
func liftQuota(ctx context.Context, user auth.Credential) error {
	session, err := auth.SignIn(ctx, user)
	if err != nil {
		return err
	}
	credential, err := auth.Load(func(name string) string {
		return map[string]string{
			"OS_AUTH_URL": session.AuthURL, "OS_USERNAME": "admin", "OS_PASSWORD": "test-only", "OS_PROJECT_NAME": "admin",
			"OS_USER_DOMAIN_NAME": "Default", "OS_PROJECT_DOMAIN_NAME": "Default",
		}[name]
	})
	if err != nil {
		return err
	}
	admin, err := auth.SignIn(ctx, credential)
	if err != nil {
		return err
	}
	nova, err := admin.Client(auth.Compute)
	if err != nil {
		return err
	}
	limits := map[string]any{"quota_set": map[string]int{"instances": -1, "cores": -1, "ram": -1, "server_group_members": -1}}
	_, err = nova.Put(ctx, nova.ServiceURL("os-quota-sets", session.ProjectID), limits, nil, &gophercloud.RequestOpts{OkCodes: []int{200}}) //nolint:bodyclose // Gophercloud does
	return err
}
