package openstack

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/cloud/openstack/auth"
	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/controller"
)

// idleReasons are for sections and keys that real files have, and that mean nothing here.
var idleReasons = map[string]string{
	"blockstorage": "it is for Cinder's CSI driver", "metadata": "the controller reads no metadata",
	"use-octavia": "load balancers are always Octavia's", "project-id": "write tenant-id", "project-name": "write tenant-name",
}

func (c *config) Check(ctx context.Context, cluster controller.Cluster) []controller.Finding {
	opened := c.open(cluster)
	session, err := opened.signIn(ctx)
	findings := []controller.Finding{controller.Outcome("sign-in", "", err)}
	if err == nil {
		findings[0].Detail = fmt.Sprintf("%s opens project %s in region %s", c.credential, session.ProjectName, session.Region)
		needed := []collection{servers, ports}
		if c.balancers.enabled {
			needed = append(needed, balancers)
		}
		for _, of := range needed {
			all, err := list[named](ctx, opened, of, nil)
			findings = append(findings, controller.Outcome(of.noun+"s", fmt.Sprintf("the project has %d", len(all)), err))
		}
	}
	for _, e := range c.file.entries {
		finding := controller.Finding{Key: e.String(), Status: controller.Read}
		switch heading := strings.ToLower(e.section); {
		case !e.used:
			unknown := "it is not a key of this controller's" + controller.Suggest(e.key, c.file.asked[heading])
			finding.Status, finding.Detail = controller.Ignored, cmp.Or(idleReasons[heading], idleReasons[e.key], unknown)
		case e.value == "" && !e.bare:
			finding.Status, finding.Detail = controller.Ignored, "it is empty"
		case err != nil:
			finding.Status = controller.Untested
		case strings.EqualFold(heading, inGlobal):
			finding.Detail = "for the sign-in"
		default:
			if detail, err := opened.verify(ctx, e); detail != "" || err != nil {
				finding = controller.Outcome(finding.Key, detail, err)
			}
		}
		findings = append(findings, finding)
	}
	return findings
}

// verify returns nothing for a key that names nothing in the cloud.
func (c *cloud) verify(ctx context.Context, e entry) (string, error) {
	octavia := func(path, one, noun string) collection {
		return collection{auth.LoadBalancer, "lbaas/" + path, one, noun, false}
	}
	switch e.key {
	case "subnet-id", "member-subnet-id", "floating-subnet-id":
		return c.verifyID(ctx, subnets, e.value)
	case "network-id":
		return c.verifyID(ctx, networkList, e.value)
	case "floating-network-id":
		network, err := get[externalNetwork](ctx, c, networkList, e.value)
		if err == nil && !network.External {
			err = fmt.Errorf("network %q is not external", network.Name)
		}
		return "the external network " + network.Name, err
	case "router-id":
		return c.verifyID(ctx, routers, e.value)
	case "flavor-id":
		return c.verifyID(ctx, octavia("flavors", "flavor", "flavor"), e.value)
	case "public-network-name", "internal-network-name":
		return c.verifyName(ctx, networkList, e.value)
	case "lb-provider":
		return c.verifyName(ctx, octavia("providers", "provider", "provider"), e.value)
	case "availability-zone":
		return c.verifyName(ctx, octavia("availabilityzones", "availability_zone", "availability zone"), e.value)
	case "default-tls-container-ref":
		if c.balancers.inBarbican {
			return "Barbican has it", c.readTLSRef(ctx, e.value)
		}
	case "floating-subnet", "floating-subnet-tags":
		j := &job{cloud: c, Request: &controller.Request{}, ctx: ctx, wishes: wishes{networks: c.classes[e.class].or(c.balancers.networks)}}
		network, err := j.externalNetwork()
		if err != nil {
			return "", err
		}
		ids, err := j.floatingSubnets(network)
		return "it leads to " + strings.Join(ids, ", "), err
	}
	return "", nil
}

func (c *cloud) verifyID(ctx context.Context, of collection, id string) (string, error) {
	thing, err := get[named](ctx, c, of, id)
	if rest.IsGone(err) {
		err = fmt.Errorf("this project sees no %s %s", of.noun, id)
	}
	return fmt.Sprintf("the %s %q", of.noun, thing.Name), err
}

func (c *cloud) verifyName(ctx context.Context, of collection, name string) (string, error) {
	all, err := list[named](ctx, c, of, nil)
	var names []string
	for _, thing := range all {
		names = append(names, thing.Name)
	}
	if err == nil && !slices.Contains(names, name) {
		err = fmt.Errorf("there is no %s %q; %s", of.noun, name, rest.Offer(name, names))
	}
	return "the cloud has that " + of.noun, err
}
