package plan

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/slipway/slipway/internal/wait"
)

// lagPauses are those before each further look at lists that seem to be behind.
var lagPauses = []time.Duration{500 * time.Millisecond, time.Second, 2 * time.Second, 4 * time.Second, 8 * time.Second}

// Confirmed is New, but it observes again while an object refers to something that no list shows. If
// that is only late, the plan would make it a second time, and replace all that stands on the first.
// It also returns the objects that the plan is for. The reporter may be nil.
func Confirmed(ctx context.Context, kinds []Kind, resources []Resource, objects []Object, reporter Reporter) (*Plan, []Object, error) {
	for look := 0; ; look++ {
		p, err := New(kinds, resources, objects)
		if err != nil {
			return nil, nil, err
		}
		missing, doubted := p.unlisted()
		if !doubted || look == len(lagPauses) {
			return p, objects, nil
		}
		OrSilent(reporter).Waiting(missing.String(), errors.New("it is in use, and the cloud does not list it"))
		if !wait.Sleep(ctx, lagPauses[look]) {
			return nil, nil, context.Cause(ctx)
		}
		if objects, err = Observe(context.WithValue(ctx, observationKey{}, nil), kinds, reporter); err != nil {
			return nil, nil, err
		}
	}
}

// unlisted returns a resource without an object, in whose place another's object has an ID that was not observed.
func (p *Plan) unlisted() (Key, bool) {
	ids, observed := map[string]bool{"": true}, map[Key]Object{}
	for _, o := range p.observed {
		ids[o.ID], observed[o.Key] = true, o
	}
	for _, r := range p.resources {
		have := observed[r.Key].Fields
		for name, value := range r.Fields {
			keys, _ := Fields{name: value}.refs() // New has checked them
			at := slices.IndexFunc(keys, func(key Key) bool { return p.kind[key.Kind].Lags && observed[key].ID == "" })
			if at < 0 {
				continue
			}
			want := p.foresee(r, false)
			if slices.ContainsFunc(append(slices.Clone(have.Set(name)), have.String(name)), func(id string) bool { return !ids[id] && !slices.Contains(want.Set(name), id) }) {
				return keys[at], true
			}
		}
	}
	return Key{}, false
}
