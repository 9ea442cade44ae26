package aws

import (
	"fmt"
	"slices"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// Facts are what AWS says about the things that a spec names. They are an Inspection's Data.
type Facts struct {
	Account, Partition, Region string
	Network                    NetworkFacts
	Compute                    ComputeFacts
	Running                    RunningFacts
}

// design is a cluster as resources. It makes no call.
type design struct {
	cloud.FleetRequest
	names
	spec   spec.ClusterSpec
	facts  *Facts
	launch cloud.Launch

	resources []plan.Resource
	warnings  []string
}

// Resources returns all that a cluster consists of. It reads no cloud, disk or clock.
func Resources(request cloud.FleetRequest, facts *Facts, launch cloud.Launch) ([]plan.Resource, error) {
	d, err := newDesign(request, facts, launch)
	if err != nil {
		return nil, err
	}
	return d.resources, nil
}

func newDesign(request cloud.FleetRequest, facts *Facts, launch cloud.Launch) (*design, error) {
	d := &design{FleetRequest: request, names: namesOf(request), spec: request.Config.Cluster.Spec, facts: facts, launch: launch}
	if err := d.addNetwork(); err != nil {
		return nil, err
	}
	if err := d.addCompute(); err != nil {
		return nil, err
	}
	return d, nil
}

// add returns a reference to the resource's ID.
func (d *design) add(r plan.Resource) plan.Ref {
	d.resources = append(d.resources, r)
	return plan.Ref{Key: r.Key}
}

func (d *design) has(key plan.Key) bool {
	return slices.ContainsFunc(d.resources, func(r plan.Resource) bool { return r.Key == key })
}

func (d *design) warn(format string, args ...any) {
	d.warnings = append(d.warnings, fmt.Sprintf(format, args...))
}
