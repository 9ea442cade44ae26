package hetzner

import (
	"context"
	"fmt"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/slipway/slipway/internal/cloud/placement"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// Hetzner's limits on spread placement groups.
const serversPerPlacement, placementsPerProject = 10, 50

// spreader gives new servers their placement groups. The control plane shares one, whatever its instance groups.
type spreader struct {
	*design
	// filled counts the servers of each placement group that the cluster has, or is to get.
	filled map[string]int
}

// newSpreader keeps the placement groups that hold a server. An empty one stays only if a new server takes it.
func (d *design) newSpreader() spreader {
	s := spreader{d, map[string]int{}}
	for _, o := range d.all(kindPlacement) {
		if n := len(bodyOf[schema.PlacementGroup](o).Servers); n > 0 {
			s.filled[o.Name] = n
			d.add(plan.Resource{Key: o.Key})
		}
	}
	return s
}

// choose returns the first of the place's placement groups that has room, or false if the project can have no more.
func (s spreader) choose(place placement.Place) (plan.Ref, bool) {
	family, catalog := place.Group.Metadata.Name, s.catalog()
	if isCore(place) {
		family = "core"
	}
	if place.Group.Spec.Role == spec.GroupBastion || catalog == nil {
		return plan.Ref{}, false
	}
	for number := 1; ; number++ {
		name := fmt.Sprint(family, "-", number)
		switch filled := s.filled[name]; {
		case filled >= serversPerPlacement:
			continue
		case filled == 0 && len(s.filled)+catalog.OtherPlacementGroups >= placementsPerProject:
			s.warn("a project holds %d placement groups, so some servers of %s get none, and may share a host", placementsPerProject, place.Group.Metadata.Name)
			return plan.Ref{}, false
		case filled == 0:
			s.add(plan.Resource{Key: plan.Key{Kind: kindPlacement, Name: name}})
		}
		s.filled[name]++
		return ref(kindPlacement, name), true
	}
}

func (c *cluster) placementKind() plan.Kind {
	all := collection[schema.PlacementGroup]{cluster: c, kind: kindPlacement, path: placements}
	return all.asKind(plan.Kind{Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
		return all.create(ctx, r, document{"type": "spread"})
	}}, nil)
}
