//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/hetzner"
	"github.com/slipway/slipway/internal/kops"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/test/lab/hetznerfake"
)

// hetznerCase counts what the provider asks of the stand-in for Hetzner. No server boots.
const hetznerCase = "hetzner"

const (
	hetznerServers                           = 500
	mostToCreateServers, mostToUpdateServers = 1000, 40
	// With this, a server takes 30 seconds to start, so that waiting costs the requests that it would.
	hetznerActionTime = 5 * time.Second
)

func countHetzner(ctx context.Context) (string, error) {
	fake, err := hetznerfake.New(cmp.Or(os.Getenv("LAB_HETZNER_OPENAPI"), "../shared/data/hetzner/openapi.json"))
	if err != nil {
		return "", err
	}
	fake.Set(hetznerfake.Options{ActionTime: hetznerActionTime})
	server := httptest.NewServer(fake)
	defer server.Close()
	request, err := hetznerRequest()
	if err != nil {
		return "", err
	}

	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "HETZNER, %d SERVERS\tREQUESTS\tWRITES\tTARGET\tRESULT\n", hetznerServers)
	for _, step := range []struct {
		name   string
		most   int
		writes bool
	}{{"create", mostToCreateServers, true}, {"no-change update", mostToUpdateServers, false}} {
		fake.Reset()
		if err := updateHetzner(ctx, server.URL+"/v1", request); err != nil {
			return "", err
		}
		requests, writes := fake.Requests(), 0
		for _, r := range requests {
			if r.IsWrite() {
				writes++
			}
		}
		met := len(requests) <= step.most && (writes == 0 || step.writes)
		fmt.Fprintf(table, "%s\t%d\t%d\t%d requests\t%s\n", step.name, len(requests), writes, step.most, verdict(met))
	}
	if breaches := fake.Breaches(); len(breaches) > 0 {
		return "", errors.New(breaches[0])
	}
	err = table.Flush()
	return text.String(), err
}

func hetznerRequest() (cloud.Request, error) {
	_, loaded, err := kops.NewCluster(kops.ClusterOptions{
		Name: "bench.k8s.local", Cloud: "hetzner", Image: hetznerfake.InertImage,
		ControlPlane: kops.Machines{Count: new(3)}, Nodes: kops.Machines{Count: new(hetznerServers - 3), Zones: []string{"fsn1"}},
	})
	if err == nil {
		err = loaded.Check()
	}
	keys, keysErr := pki.NewKeys(time.Now())
	if err = cmp.Or(err, keysErr); err != nil {
		return cloud.Request{}, err
	}
	loaded.Config.SetDefaults()
	key, err := keys.AuthorizedKey()
	return cloud.Request{ClusterID: "0123456789abcdef0123456789abcdef", Config: loaded.Config, LoginKey: key}, err
}

// updateHetzner makes the provider's calls of one `update cluster --yes`: a survey, a build before the servers are set up, and one after.
func updateHetzner(ctx context.Context, endpoint string, request cloud.Request) error {
	provider := hetzner.New(hetzner.Login{Token: hetznerfake.Token, Endpoint: endpoint}, nil, nil)
	survey, err := provider.Survey(ctx, request)
	for range 2 {
		if err == nil {
			survey, err = provider.Build(ctx, survey, nil)
		}
	}
	if err != nil {
		return err
	}
	running := 0
	for _, s := range survey.Servers {
		if s.State == cloud.Running {
			running++
		}
	}
	if running != hetznerServers || len(survey.Changes) > 0 {
		return fmt.Errorf("%d servers run, and %d changes are left", running, len(survey.Changes))
	}
	return nil
}
