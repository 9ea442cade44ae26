package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/plan"
)

// The fields of a volume, and an input.
const (
	volumeSize = "GiB"
	volumeType = "type"
	volumeZone = "zone"
	// volumeGeneration makes plan replace the boot volume that an earlier server has left.
	volumeGeneration = "generation"
	volumeImageID    = "image ID"
	// volumeIsNew says that the survey has looked up how to make it.
	volumeIsNew = "new"
)

const (
	prefixEtcd = "etcd/"
	prefixBoot = "boot/"
	// metadataUsed is set before an etcd volume is first attached. From then on it may hold data.
	metadataUsed       = "slipway-used"
	metadataGeneration = "slipway-generation"
	// metadataCSICluster is what Cinder's CSI driver puts on the volumes of workloads.
	metadataCSICluster = "cinder.csi.openstack.org/cluster"
)

// Cinder's words for the state of a volume, and its microversions.
const (
	volumeAvailable = "available"
	volumeInUse     = "in-use"
	volumeDeleting  = "deleting"

	cinderAttachments  = "3.27"
	cinderOnlineGrowth = "3.42"
)

const volumeLimit = 20 * time.Minute

type cinderVolume struct {
	ID, Name, Status string
	Size             int
	Type             string    `json:"volume_type"`
	Zone             string    `json:"availability_zone"`
	Created          cloudTime `json:"created_at"`
	Metadata         map[string]string
	Attachments      []volumeAttachment
}

type volumeAttachment struct {
	ID       string `json:"attachment_id"`
	ServerID string `json:"server_id"`
}

func (v cinderVolume) mayHoldData() bool {
	return v.Metadata[metadataUsed] != "" || len(v.Attachments) > 0
}

func (v cinderVolume) isBusy() bool {
	return slices.Contains([]string{"creating", "downloading", "extending"}, v.Status)
}

func (v cinderVolume) hasFailed() bool { return strings.HasPrefix(v.Status, "error") }

func (v cinderVolume) isAttachedTo(serverID string) bool {
	return slices.ContainsFunc(v.Attachments, func(a volumeAttachment) bool { return a.ServerID == serverID })
}

func (v cinderVolume) doing() notYet { return notYet("volume " + v.ID + " is " + v.Status) }

func (v cinderVolume) object(place string) plan.Object {
	generation, _ := strconv.Atoi(v.Metadata[metadataGeneration])
	o := plan.Object{
		Key: plan.Key{Name: place}, ID: v.ID, Data: v, Pending: v.isBusy(), InUse: v.mayHoldData(), Created: v.Created.Time,
		Fields: plan.Fields{
			volumeSize: v.Size, volumeType: v.Type, volumeZone: v.Zone, volumeGeneration: generation, fieldLabels: labelsIn(v.Metadata),
		},
	}
	if v.Status == volumeDeleting {
		o.Fault = "it is being deleted"
	} else if v.hasFailed() && !v.mayHoldData() {
		o.Fault = "Cinder gives its state as " + v.Status + " (`openstack volume message list` may say why)"
	}
	return o
}

// devices returns where a guest may show a volume. The serial number of a virtio disk, and of
// a SCSI disk under an old QEMU, is cut to 20 characters; VMware's and NVMe's have no dashes.
func devices(id string) []string {
	const folder = "/dev/disk/by-id/"
	short, bare := id[:min(len(id), 20)], strings.ReplaceAll(id, "-", "")
	return []string{
		folder + "virtio-" + short, folder + "virtio-" + id,
		folder + "scsi-*_" + id, folder + "scsi-*_" + short, folder + "ata-*_" + short,
		folder + "nvme-*_" + short, folder + "nvme-*" + bare, folder + "wwn-0x" + bare,
	}
}

func (c *cluster) etcdVolumeKind() plan.Kind {
	kind := c.volumeKind(kindEtcdVolume, prefixEtcd)
	kind.Update, kind.Fixed, kind.OnFixed = c.updateVolume, []string{volumeType, volumeZone}, plan.Hold
	return kind
}

// bootVolumeKind has Slipway make what Nova could: Nova's would bear no mark, and be lost if the server failed.
func (c *cluster) bootVolumeKind() plan.Kind { return c.volumeKind(kindBootVolume, prefixBoot) }

func (c *cluster) volumeKind(name, prefix string) plan.Kind {
	return plan.Kind{
		Name: name,
		List: func(ctx context.Context) ([]plan.Object, error) { return c.listVolumes(ctx, prefix) },
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			return c.createVolume(ctx, prefix, r)
		},
		Await:  c.awaitVolume,
		Delete: func(ctx context.Context, o plan.Object) error { return c.deleteVolume(ctx, o.String(), o.ID) },
	}
}

func (c *cluster) listVolumes(ctx context.Context, prefix string) (objects []plan.Object, err error) {
	filter := url.Values{"metadata": {fmt.Sprintf("{%q: %q}", metadataClusterID, c.ClusterID)}}
	volumes, err := rest.List[cinderVolume](ctx, c.cinder, "volumes/detail", "volumes", filter)
	for _, volume := range volumes {
		key, ours := c.markedIn(volume.Metadata)
		if place, fits := strings.CutPrefix(key, prefix); ours && fits {
			objects = append(objects, volume.object(place))
		}
	}
	return objects, err
}

func (c *cluster) getVolume(ctx context.Context, id string) (cinderVolume, error) {
	var reply struct{ Volume cinderVolume }
	err := exchange(ctx, c.cinder, http.MethodGet, "volumes/"+id, nil, &reply)
	return reply.Volume, err
}

func (c *cluster) createVolume(ctx context.Context, prefix string, r plan.Resource) (plan.Object, error) {
	if !r.Inputs.Bool(volumeIsNew) {
		return plan.Object{}, errOvertaken
	}
	metadata := withLabels(c.metadata(prefix+r.Name), r.Fields.Map(fieldLabels))
	if generation := r.Fields.Int(volumeGeneration); generation > 0 {
		metadata[metadataGeneration] = strconv.Itoa(generation)
	}
	volume := withoutEmpty(document{
		"name": c.displayName(strings.ReplaceAll(prefix, "/", "-") + r.Name), "metadata": metadata,
		"size": r.Fields.Int(volumeSize), "volume_type": r.Fields.String(volumeType),
		"availability_zone": r.Fields.String(volumeZone), "imageRef": r.Inputs.String(volumeImageID),
	})
	var reply struct{ Volume cinderVolume }
	err := exchange(ctx, c.cinder, http.MethodPost, "volumes", document{"volume": volume}, &reply)
	return reply.Volume.object(r.Name), err
}

func (c *cluster) awaitVolume(ctx context.Context, o plan.Object) (plan.Object, error) {
	err := c.await(ctx, o.String()+" to be ready", volumeLimit, func(ctx context.Context) error {
		volume, err := c.getVolume(ctx, o.ID)
		if rest.IsGone(err) {
			return plan.ErrGone
		} else if err != nil {
			return err
		}
		if o = volume.object(o.Name); o.Pending {
			return volume.doing()
		}
		return nil
	})
	return o, err
}

func (c *cluster) updateVolume(ctx context.Context, o plan.Object, r plan.Resource, changed []string) (plan.Object, error) {
	if slices.Contains(changed, fieldLabels) {
		if err := relabel(ctx, c.cinder, "volumes/"+o.ID, o.Fields.Map(fieldLabels), r.Fields.Map(fieldLabels)); err != nil {
			return o, err
		}
	}
	if slices.Contains(changed, volumeSize) {
		cinder := c.cinder
		if o.Data.(cinderVolume).Status == volumeInUse {
			cinder = atVersion(cinder, cinderOnlineGrowth)
		}
		grow := document{"os-extend": document{"new_size": r.Fields.Int(volumeSize)}}
		if err := exchange(ctx, cinder, http.MethodPost, "volumes/"+o.ID+"/action", grow, nil); err != nil {
			return o, err
		}
	}
	o.Pending = true
	return o, nil
}

// deleteVolume returns once the volume is gone. It takes none from a server that exists.
func (c *cluster) deleteVolume(ctx context.Context, what, id string) error {
	asked := false
	return c.await(ctx, what+" to be deleted", deletionLimit, func(ctx context.Context) error {
		volume, err := c.getVolume(ctx, id)
		switch {
		case err != nil:
		case volume.Status == "error_deleting":
			return fmt.Errorf("volume %s is in the state error_deleting; ask the cloud's operator to remove it", id)
		case volume.Status == volumeDeleting || volume.isBusy():
		case len(volume.Attachments) > 0 || volume.Status != volumeAvailable && !volume.hasFailed():
			err = c.dropStaleAttachments(ctx, volume)
		case asked:
			return fmt.Errorf("volume %s is still %s after Cinder agreed to delete it; `openstack volume message list` may say why", id, volume.Status)
		default:
			err = exchange(ctx, c.cinder, http.MethodDelete, "volumes/"+id, nil, nil)
			asked = err == nil
			err = c.unlessChanged(ctx, volume, err)
		}
		if err != nil {
			return rest.IgnoreGone(err)
		}
		return volume.doing()
	})
}

// unlessChanged forgives a 400 that came because Nova, or a request that seemed lost, got to the volume first.
func (c *cluster) unlessChanged(ctx context.Context, before cinderVolume, refused error) error {
	if !rest.HasStatus(refused, http.StatusBadRequest) {
		return refused
	}
	now, err := c.getVolume(ctx, before.ID)
	if err == nil && now.Status == before.Status {
		return refused
	}
	return err
}

// keptVolumes lists the workloads' volumes, which outlive the cluster: those that a
// CSI driver has made in its name, and any others that its servers have.
func (c *cluster) keptVolumes(ctx context.Context) (kept []cloud.Kept, err error) {
	var volumes []cinderVolume
	var servers []plan.Object
	err = c.retry(ctx, "the list of volumes", func(ctx context.Context) error {
		var volumesErr, serversErr error
		volumes, volumesErr = rest.List[cinderVolume](ctx, c.cinder, "volumes/detail", "volumes", nil)
		servers, serversErr = c.listServers(ctx, nil)
		return errors.Join(volumesErr, serversErr)
	})
	if err != nil {
		return nil, err
	}
	for _, volume := range volumes {
		key, marked := c.markedIn(volume.Metadata)
		if marked && (strings.HasPrefix(key, prefixEtcd) || strings.HasPrefix(key, prefixBoot)) {
			continue
		}
		named := slices.Contains([]string{c.ClusterID, c.Config.Name()}, volume.Metadata[metadataCSICluster])
		if marked || named || slices.ContainsFunc(servers, func(s plan.Object) bool { return volume.isAttachedTo(s.ID) }) {
			kept = append(kept, cloud.Kept{Kind: "volume", Name: volume.Name, ID: volume.ID, Reason: "it holds the data of a workload"})
		}
	}
	return kept, nil
}
