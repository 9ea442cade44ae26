package hetzner

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/slipway/slipway/internal/cloud/hetzner/api"
	"github.com/slipway/slipway/internal/controller"
)

const (
	firewallKey    = api.ServiceKeyPrefix + "balancers"
	sourcesPerRule = 100
)

// admitBalancers is for Slipway's clusters without a private network, whose firewalls would shut load balancers out.
// One of those calls only the ports of its Service, so the rule need not name them.
func (j *job) admitBalancers() error {
	if !j.cluster.Managed || j.privateNet != nil {
		return nil
	}
	if j.View == nil {
		defer j.admitting.Hold()()
	}
	view, ofCluster := cmp.Or(j.View, &controller.View{}), api.ClusterLabel+"="+j.cluster.ID
	all, err := j.labelledBalancers(j.ctx, view)
	if err != nil {
		return err
	}
	var wanted, have []string
	for _, b := range all {
		if b.Labels[api.ClusterLabel] == j.cluster.ID && b.Public.IPv4.IP != "" {
			wanted = append(wanted, b.Public.IPv4.IP+"/32")
		}
	}
	slices.Sort(wanted)
	rules := []document{}
	for some := range slices.Chunk(wanted, sourcesPerRule) {
		rules = append(rules, document{"direction": "in", "protocol": protocolTCP, "port": "1-65535", "source_ips": some})
	}
	firewalls, err := controller.Listed(view, "firewalls", func() ([]schema.Firewall, error) {
		return api.List[schema.Firewall](j.ctx, j.api, "firewalls", url.Values{"label_selector": {ofCluster}})
	})
	i := slices.IndexFunc(firewalls, func(f schema.Firewall) bool {
		return f.Labels[api.ClusterLabel] == j.cluster.ID && f.Labels[api.KeyLabel] == firewallKey
	})
	switch {
	case err != nil || i < 0 && len(wanted) == 0:
	case i < 0:
		_, err = j.write(http.MethodPost, "firewalls", document{
			"name": "balancers-" + j.cluster.ID, "labels": document{api.ClusterLabel: j.cluster.ID, api.KeyLabel: firewallKey}, "rules": rules,
			"apply_to": []document{{"type": "label_selector", "label_selector": document{"selector": ofCluster}}},
		})
	default:
		for _, rule := range firewalls[i].Rules {
			have = append(have, rule.SourceIPs...)
		}
		if slices.Sort(have); !slices.Equal(have, wanted) {
			_, err = j.write(http.MethodPost, fmt.Sprint("firewalls/", firewalls[i].ID, "/actions/set_rules"), document{"rules": rules})
		}
	}
	if err != nil {
		return fmt.Errorf("letting load balancers through the servers' firewall: %w", err)
	}
	return nil
}
