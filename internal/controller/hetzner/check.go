package hetzner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/slipway/slipway/internal/cloud/hetzner/api"
	"github.com/slipway/slipway/internal/controller"
)

func (c *config) Check(ctx context.Context, cluster controller.Cluster) (findings []controller.Finding) {
	opened := c.open(cluster)
	servers, _, tokenErr := opened.servers.Get(ctx, controller.Routine)
	for _, given := range c.given {
		key, place := given[0], given[1]
		finding := controller.Finding{Key: place, Status: controller.Read}
		switch {
		case key == keyToken:
			finding = controller.Outcome(place, fmt.Sprintf("its project has %d servers; whether it may write is not tested", len(servers)), tokenErr)
		case key == keyRobotUser && c.robotUser != "":
			dedicated, err := opened.dedicated.poll(ctx)
			finding = controller.Outcome(place, fmt.Sprintf("its account has %d dedicated servers", len(dedicated)), err)
		case key == excludeKey:
			finding.Detail = fmt.Sprint("nodes are left alone if a part of their name matches one of ", c.excluded)
		case tokenErr != nil && strings.HasPrefix(key, "HCLOUD_"):
			finding.Status = controller.Untested
		default:
			if detail, err := opened.verify(ctx, key); detail != "" || err != nil {
				finding = controller.Outcome(place, detail, err)
			}
		}
		findings = append(findings, finding)
	}
	return append(findings, c.unused...)
}

// verify returns nothing for a setting that names nothing in the cloud.
func (c *cloud) verify(ctx context.Context, key string) (string, error) {
	var choices []string
	name := strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(key, balancerKeys), "_", "-"))
	switch {
	case key == keyNetwork:
		network, err := c.privateNetwork(ctx)
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("the network %s, %s", network.Name, network.IPRange), nil
	case name == "location" || name == "network-zone":
		locations, err := api.List[schema.Location](ctx, c.api, "locations", nil)
		for _, l := range locations {
			choices = append(choices, map[string]string{"location": l.Name, "network-zone": l.NetworkZone}[name])
		}
		return c.among(name, choices, err)
	case name == "type":
		sizes, err := api.List[size](ctx, c.api, "load_balancer_types", nil)
		for _, s := range sizes {
			choices = append(choices, s.Name)
		}
		return c.among(name, choices, err)
	}
	return "", nil
}

func (c *cloud) among(name string, choices []string, err error) (string, error) {
	if err == nil && !slices.Contains(choices, c.defaults[name]) {
		err = fmt.Errorf("Hetzner has no %s %q; choose from: %s", name, c.defaults[name], strings.Join(slices.Compact(slices.Sorted(slices.Values(choices))), ", "))
	}
	return "Hetzner has it", err
}
