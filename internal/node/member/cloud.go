//go:build linux

package member

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/slipway/slipway/internal/awsapi"
	"github.com/slipway/slipway/internal/pull"
)

// cloud is the control plane as AWS has it.
type cloud struct {
	seen time.Time
	// instances lacks those that have ended, and is nil before the first look.
	instances []awsapi.Instance
	volumes   []awsapi.Volume
	// wanted are the members in Live.
	wanted []string
}

func (k *Keeper) lastCloud() cloud {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.cloud
}

// lookAtCloud keeps of each part the last that it could read.
func (r *round) lookAtCloud(ctx context.Context) (fresh bool, err error) {
	const calmAge, busyAge = 30 * time.Second, 2 * time.Second
	c := r.lastCloud()
	if age := time.Since(c.seen); age < busyAge || r.calm && age < calmAge {
		return false, nil
	}
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.cloud = c
	}()
	instances, err := r.AWS.Instances(ctx, awsapi.Tags{pull.TagCluster: r.Boot.ClusterID, pull.TagRole: pull.RoleControlPlane})
	if err != nil {
		return false, err
	}
	// A list that lacks this very machine is behind, and may lack others.
	if !slices.ContainsFunc(instances, func(i awsapi.Instance) bool { return i.ID == r.Identity.Instance }) {
		return false, errors.New("EC2 does not list this instance among the cluster's control plane yet")
	}
	c.instances = append([]awsapi.Instance{}, slices.DeleteFunc(instances, awsapi.Instance.Ended)...)
	volumes, err := r.AWS.Volumes(ctx, awsapi.Tags{pull.TagCluster: r.Boot.ClusterID})
	if err != nil {
		return false, err
	}
	c.volumes = slices.DeleteFunc(volumes, func(v awsapi.Volume) bool {
		return v.Tags[pull.TagEtcdMember] == "" || v.State == "deleting" || v.State == "deleted"
	})
	var live pull.Live
	if _, err := r.read(ctx, pull.Current, pull.LiveName, &live); err != nil {
		return false, err
	}
	if len(live.EtcdMembers) == 0 {
		return false, fmt.Errorf("%s names no member of etcd", pull.LiveName)
	}
	c.wanted, c.seen = live.EtcdMembers, time.Now()
	return true, nil
}

// read refuses an object that a newer Slipway wrote.
func (k *Keeper) read(ctx context.Context, area pull.Area, name string, into any) (etag string, err error) {
	key := k.Boot.Folder.Key(area, name)
	content, etag, err := k.bucket.Get(ctx, key)
	if err != nil {
		return "", err
	}
	var head struct{ Format int }
	if err = json.Unmarshal(content, &head); err == nil && head.Format > pull.Format {
		return "", fmt.Errorf("%s has format %d, and this agent knows up to %d", key, head.Format, pull.Format)
	}
	if err := json.Unmarshal(content, into); err != nil {
		return "", fmt.Errorf("%s is damaged: %w", key, err)
	}
	return etag, nil
}

// readRecord returns nil only if S3 has said that there is none.
func (k *Keeper) readRecord(ctx context.Context) (*pull.Quorum, string, error) {
	record := &pull.Quorum{}
	etag, err := k.read(ctx, pull.Records, pull.QuorumName, record)
	if errors.Is(err, awsapi.ErrNotFound) {
		return nil, "", nil
	}
	return record, etag, err
}

// writeRecord replaces the record that the round has read. If another member was first, the next round reads what that wrote.
func (r *round) writeRecord(ctx context.Context, record pull.Quorum) error {
	if record.Format = pull.Format; record.First.IsZero() {
		record.First = time.Now().UTC().Truncate(time.Second)
	}
	content, err := json.Marshal(record)
	if err != nil {
		return err
	}
	if err := r.bucket.PutIf(ctx, r.Boot.Folder.Key(pull.Records, pull.QuorumName), content, r.etag); !errors.Is(err, awsapi.ErrChanged) && err != nil {
		return err
	}
	r.hurry()
	return nil
}

// attachment returns where a volume is attached, or is getting so.
func attachment(v awsapi.Volume) *awsapi.Attachment {
	if at := slices.IndexFunc(v.Attachments, func(a awsapi.Attachment) bool { return a.State != "detached" }); at >= 0 {
		return &v.Attachments[at]
	}
	return nil
}

// has reports whether a member has an instance that has not ended.
func (c cloud) has(member string) bool {
	return slices.ContainsFunc(c.instances, func(i awsapi.Instance) bool { return i.Tags[pull.TagEtcdMember] == member })
}

// running returns the instances that run, or are about to.
func (c cloud) running() []awsapi.Instance {
	return slices.DeleteFunc(slices.Clone(c.instances), func(i awsapi.Instance) bool { return i.State != "running" && i.State != "pending" })
}

// addresses returns where each member runs: on the instance that has its volume, else on its newest.
func (c cloud) addresses() map[string]netip.Addr {
	found, held := map[string]netip.Addr{}, map[string]bool{}
	for _, instance := range c.running() {
		member := instance.Tags[pull.TagEtcdMember]
		if member == "" || held[member] || !instance.Address.IsValid() {
			continue
		}
		found[member] = instance.Address
		held[member] = slices.ContainsFunc(c.volumes, func(v awsapi.Volume) bool {
			return v.Tags[pull.TagEtcdMember] == member && isAttachedTo(v, instance.ID)
		})
	}
	return found
}

func isAttachedTo(v awsapi.Volume, instance string) bool {
	a := attachment(v)
	return a != nil && a.Instance == instance
}
