package plan

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
)

func TestALateListReplacesNothing(t *testing.T) {
	network := Object{Key: Key{"network", "n"}, ID: "n-1"}
	subnet := Object{Key: Key{"subnet", "s"}, ID: "s-1", Fields: Fields{"network": "n-1"}}
	resources := []Resource{{Key: network.Key}, {Key: subnet.Key, Fields: Fields{"network": Ref{Key: network.Key}}}}
	create := func(context.Context, Resource) (Object, error) { return Object{}, errors.ErrUnsupported }
	for name, c := range map[string]struct {
		lags                   bool
		misses, looks, changes int
	}{
		"late":                     {true, 3, 4, 0},
		"really gone":              {true, 100, 1 + len(lagPauses), 2},
		"in a cloud that is exact": {false, 1, 1, 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			looks := 0
			listNetworks := func(ctx context.Context) ([]Object, error) {
				if looks++; looks <= c.misses {
					return nil, nil
				}
				return []Object{network}, ctx.Err()
			}
			kinds := []Kind{
				{Name: "network", Lags: c.lags, Create: create, List: func(ctx context.Context) ([]Object, error) { return Shared(ctx, "networks", listNetworks) }},
				{Name: "subnet", Create: create, List: func(context.Context) ([]Object, error) { return []Object{subnet}, nil }},
			}
			ctx := Sharing(t.Context())
			objects, _ := Observe(ctx, kinds, nil)
			p, _, err := Confirmed(ctx, kinds, resources, objects, nil)
			if err != nil {
				t.Fatal(err)
			}
			if looks != c.looks || len(p.Changes) != c.changes {
				t.Errorf("%s: after %d looks, got %v", name, looks, p.Changes)
			}
		})
	}
}
