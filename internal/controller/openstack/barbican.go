package openstack

import (
	"context"
	"fmt"
	"regexp"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/slipway/slipway/internal/cloud/openstack/auth"
	"github.com/slipway/slipway/internal/cloud/openstack/rest"
)

var barbicanRef = regexp.MustCompile(`/(secrets|containers)/([-0-9a-fA-F]{36})$`)

// readTLSRef asks the catalog's Barbican, and never the host in the reference, which whoever may edit a Service chooses.
func (c *cloud) readTLSRef(ctx context.Context, ref string) error {
	match := barbicanRef.FindStringSubmatch(ref)
	if match == nil {
		return fmt.Errorf("default-tls-container-ref is %q; give a URL of Barbican's that ends in /secrets/ID", ref)
	}
	err := c.with(ctx, auth.KeyManager, func(client *gophercloud.ServiceClient, _ *auth.Session) error {
		_, err := client.Get(ctx, client.ServiceURL(match[1], match[2]), nil, nil)
		return rest.Classify(err)
	})
	if err != nil {
		return fmt.Errorf("default-tls-container-ref names %s, which this project cannot read in Barbican: %w", match[2], err)
	}
	return nil
}
