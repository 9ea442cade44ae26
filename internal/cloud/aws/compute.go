package aws

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/spec"
)

// The kinds of the machines.
const (
	kindRole             = "IAM role"
	kindRolePolicy       = "inline policy"
	kindPolicyAttachment = "policy attachment"
	kindProfile          = "instance profile"
	kindKeyPair          = "key pair"
	kindTemplate         = "launch template"
	kindGroup            = "Auto Scaling group"
	kindInstance         = "instance"
	kindVolume           = "etcd volume"
	kindLive             = "live object"
)

// ComputeFacts are what AWS says about images and machine types.
type ComputeFacts struct {
	// Machines has an entry for each group, by name.
	Machines map[string]Machine
}

// Machine is what a group's instances are made from.
type Machine struct {
	ImageID, RootDevice string
	// Burstable says that each of the group's instance types has CPU credits.
	Burstable bool
}

// roleTags are the values of pull.TagRole.
var roleTags = map[spec.GroupRole]string{
	spec.GroupControlPlane: pull.RoleControlPlane, spec.GroupNode: pull.RoleWorker, spec.GroupBastion: pull.RoleBastion,
}

// lookUpCompute runs after lookUpNetwork. It fills in facts.Compute, and the inspection but for its Data.
func (c *cluster) lookUpCompute(ctx context.Context, facts *Facts, inspection *cloud.Inspection) error {
	if err := c.lookUpMachines(ctx, facts, inspection); err != nil {
		return err
	}
	inspection.Warnings = append(inspection.Warnings, sharedProfiles(c.Config)...)
	// Not left to the plan, since Terraform would replace a volume that it cannot change.
	return c.checkVolumes(ctx)
}

// addCompute runs after addNetwork.
func (d *design) addCompute() error {
	if err := d.addRoles(); err != nil {
		return err
	}
	access := d.addKeyPair()
	d.addVolumes()
	d.addLive()
	for _, group := range d.Config.Groups {
		if err := d.addTemplate(group, access); err != nil {
			return err
		}
		d.addGroup(group)
	}
	return nil
}

func (c *cluster) computeKinds() []kind {
	return []kind{
		c.roleKind(), c.rolePolicyKind(), c.attachmentKind(), c.profileKind(), c.keyPairKind(),
		c.templateKind(), c.groupKind(), c.instanceKind(), c.volumeKind(), c.liveKind(),
	}
}

// checkCompute may refuse a plan, or warn of it with c.design.warn.
func (c *cluster) checkCompute(ctx context.Context, work *plan.Plan) error {
	for _, held := range work.Held {
		switch {
		case held.Kind == kindGroup:
			c.design.warn("the spec no longer has %s, which stays until its nodes are drained", held.Key)
		case held.Kind == kindVolume && held.Reason != "":
			c.design.warn("%s (%s) is %s, and its member will not start until you delete the one without data", held.Key, held.ID, held.Reason)
		case held.Kind == kindVolume:
			c.design.warn("the spec no longer has %s, which is kept with its data; delete it with `aws ec2 delete-volume --volume-id %s`", held.Key, held.ID)
		}
	}
	if slices.ContainsFunc(work.Changes, func(change plan.Change) bool { return change.Kind == kindTemplate && change.Action != plan.Delete }) {
		// Terraform may make these in the same run, so only a direct build asks for them.
		return errors.Join(c.checkKeyName(ctx), c.checkProfiles(ctx))
	}
	return nil
}

// groupError names the setting of a group's that is at fault.
func groupError(group spec.InstanceGroup, setting, format string, args ...any) error {
	return fmt.Errorf("group %s: spec.%s: "+format, append([]any{group.Metadata.Name, setting}, args...)...)
}

// digestSuffix ends the name of a field that is compared in the place of a long input.
const digestSuffix = "_digest"

func digest(text string) string {
	if text == "" {
		return ""
	}
	return shortHash(text, 16)
}

// withoutDigests is an Adapt.
func withoutDigests(arguments plan.Fields) {
	maps.DeleteFunc(arguments, func(name string, _ any) bool { return strings.HasSuffix(name, digestSuffix) })
}

// within returns the fields of a nested block, by their names in it.
func within(fields plan.Fields, block string) plan.Fields {
	inner := plan.Fields{}
	for name, value := range fields {
		if rest, ok := strings.CutPrefix(name, block+"."); ok {
			inner[rest] = value
		}
	}
	return inner
}

// nest is the reverse of within.
func nest(fields plan.Fields, block string, inner plan.Fields) {
	for name, value := range inner {
		fields[block+"."+name] = value
	}
}

// unlessZero is for a parameter that is left out when it is not set.
func unlessZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

func int32Of(fields plan.Fields, name string) int32 { return int32(fields.Int(name)) }

func intOf(value *int32) int {
	if value == nil {
		return 0
	}
	return int(*value)
}

// without returns the members of a set that another lacks.
func without(set, other []string) []string {
	return slices.DeleteFunc(slices.Clone(set), func(member string) bool { return slices.Contains(other, member) })
}

// fetch is retry for a read that returns something.
func fetch[T any](ctx context.Context, c *cluster, what string, list func(context.Context) (T, error)) (all T, err error) {
	err = c.retry(ctx, what, func(ctx context.Context) (err error) {
		all, err = list(ctx)
		return err
	})
	return all, err
}
