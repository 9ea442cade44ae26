//go:build linux

package member

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/awsapi"
	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/node/volume"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/pull"
)

const (
	// etcdDevice is the name under which the volume is attached. No launch template uses it.
	etcdDevice = "/dev/xvdu"
	makeVolume = "`slipway update cluster --yes`, or `terraform apply` if Terraform owns the cluster, makes a blank one"
	// missesToLose keeps one stale answer of EC2's from stopping a member.
	missesToLose  = 3
	terraformWait = time.Minute
)

func (c cloud) volumesOf(member string) []awsapi.Volume {
	return slices.DeleteFunc(slices.Clone(c.volumes), func(v awsapi.Volume) bool { return v.Tags[pull.TagEtcdMember] != member })
}

func tooManyVolumes(member string, volumes []awsapi.Volume) problem.List {
	var ids []string
	for _, v := range volumes {
		ids = append(ids, v.ID)
	}
	slices.Sort(ids)
	return fault(fmt.Sprintf("member %s has %d volumes: %s", member, len(ids), strings.Join(ids, ", ")),
		"delete all but the one with its data, or remove their tag "+pull.TagEtcdMember)
}

// chooseVolume returns the member's volume if it is free or this instance's, and otherwise what is in the way.
func (c cloud) chooseVolume(member string, self awsapi.Identity) (awsapi.Volume, problem.List) {
	volumes := c.volumesOf(member)
	switch {
	case len(volumes) == 0:
		return awsapi.Volume{}, problem.List{{Component: pull.NoVolume, Cause: "member " + member + " has none", Next: makeVolume}}
	case len(volumes) > 1:
		return awsapi.Volume{}, tooManyVolumes(member, volumes)
	}
	switch v, a := volumes[0], attachment(volumes[0]); {
	case v.Zone != self.Zone:
		return v, fault(fmt.Sprintf("its volume %s is in %s, and this instance in %s", v.ID, v.Zone, self.Zone), "give the group a subnet in "+v.Zone+" again")
	case a != nil && a.Instance != self.Instance:
		return v, fault(fmt.Sprintf("waiting for instance %s to let go of volume %s", a.Instance, v.ID),
			"if that instance stays, terminate one of the two; a volume is never taken from an instance")
	case v.State == "error":
		return v, fault("EC2 has lost its volume "+v.ID, "delete the volume; "+makeVolume)
	case a == nil && c.terraformMayWatch(v, self.Instance):
		return v, fault("waiting for Terraform to finish volume "+v.ID, "")
	case a == nil && v.State != "available":
		return v, fault(fmt.Sprintf("waiting for volume %s, which is %s", v.ID, v.State), "")
	default:
		return v, nil
	}
}

// terraformMayWatch reports whether Terraform may still wait for a new volume to be available. If it found
// the volume in use, it would fail, and mark it for replacement. It starts instances only after that wait.
func (c cloud) terraformMayWatch(v awsapi.Volume, instance string) bool {
	return v.Tags[pull.TagManagedBy] != "" && time.Since(v.Created) < terraformWait &&
		slices.ContainsFunc(c.instances, func(i awsapi.Instance) bool { return i.ID == instance && i.Launched.Before(v.Created) })
}

// holdVolume returns nil once the member's volume is mounted.
func (r *round) holdVolume(ctx context.Context, c cloud, fresh bool) error {
	var held nodeapi.EtcdVolume
	switch err := system.ReadJSON(nodeapi.EtcdVolumePath, &held); {
	case errors.Is(err, fs.ErrNotExist):
		if held, err = r.takeVolume(ctx, c, fresh); err != nil {
			return err
		}
	case err != nil:
		return err
	case fresh:
		if err := r.checkHold(ctx, c, held); err != nil {
			return err
		}
	}
	if r.configured() == nil {
		return fault("waiting for the machine's software", "")
	}
	if volumes := c.volumesOf(r.Member); len(volumes) > 1 {
		r.note(tooManyVolumes(r.Member, volumes))
	}
	// Each round, so that an empty folder is never taken for a blank volume.
	if err := volume.Mount(ctx, held, nodeapi.EtcdDataDir); err != nil || !fresh {
		return err
	}
	if err := volume.Grow(ctx, held); err != nil {
		r.note(problem.List{{Component: unitEtcd, Cause: err.Error(), Warning: true}})
	}
	return nil
}

// takeVolume is for a machine that has none, and so runs no etcd.
func (r *round) takeVolume(ctx context.Context, c cloud, fresh bool) (held nodeapi.EtcdVolume, err error) {
	if err := r.stopAll(ctx); err != nil {
		return held, err
	}
	v, found := c.chooseVolume(r.Member, r.Identity)
	if found != nil {
		return held, found
	}
	a := attachment(v)
	if a == nil && fresh {
		if err := r.AWS.AttachVolume(ctx, v.ID, r.Identity.Instance, etcdDevice); err != nil && awsapi.Code(err) != "VolumeInUse" {
			return held, fault(fmt.Sprintf("attaching volume %s: %v", v.ID, err), "")
		}
	}
	if a == nil || a.State != "attached" {
		return held, fault("waiting for volume "+v.ID+" to be attached", "if this lasts and the volume has a KMS key of yours, let the control plane's role use that key")
	}
	if r.configured() == nil {
		return held, fault("waiting for the machine's software", "")
	}
	held = nodeapi.EtcdVolume{Format: nodeapi.Format, ID: v.ID, Devices: devicesOf(v.ID, a.Device), ClusterID: r.Boot.ClusterID, Member: r.Member}
	if err := errors.Join(volume.Abandon(nodeapi.EtcdDataDir), volume.FormatIfBlank(ctx, held)); err != nil {
		return held, err
	}
	if err := volume.Mount(ctx, held, nodeapi.EtcdDataDir); err != nil {
		return held, err
	}
	slog.Info("mounted etcd's volume", "volume", v.ID)
	return held, system.WriteJSON(nodeapi.EtcdVolumePath, held)
}

// devicesOf covers both hypervisors: Nitro shows a volume by its ID, and Xen under the name that it was attached with.
func devicesOf(id, device string) []string {
	return []string{
		"/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_" + strings.Replace(id, "-", "", 1),
		strings.Replace(device, "/dev/sd", "/dev/xvd", 1),
	}
}

// checkHold lets go of a volume that was detached by force, or deleted. It goes by the volume's ID, and not by tags.
func (r *round) checkHold(ctx context.Context, c cloud, held nodeapi.EtcdVolume) error {
	isHeld := func(v awsapi.Volume) bool { return v.ID == held.ID && isAttachedTo(v, r.Identity.Instance) }
	if !slices.ContainsFunc(c.volumes, isHeld) {
		v, err := r.AWS.Volume(ctx, held.ID)
		if err != nil && !errors.Is(err, awsapi.ErrNotFound) {
			return err
		}
		if !isHeld(v) {
			return r.missVolume(ctx, held)
		}
	}
	r.volumeMisses = 0
	return nil
}

func (r *round) missVolume(ctx context.Context, held nodeapi.EtcdVolume) error {
	lost := fault("its volume "+held.ID+" is no longer attached", "")
	if r.volumeMisses++; r.volumeMisses < missesToLose {
		return lost
	}
	if err := r.stopAll(ctx); err != nil {
		return err
	}
	if err := errors.Join(volume.Abandon(nodeapi.EtcdDataDir), system.Remove(nodeapi.EtcdVolumePath)); err != nil {
		return err
	}
	r.volumeMisses = 0
	return lost
}
