package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/plan"
)

// The fields of an attachment, and an input.
const (
	attachmentVolume   = "volume"
	attachmentHolder   = "attached to"
	attachmentServerID = "server ID"
)

const (
	attachmentLimit = 5 * time.Minute
	// mostTries bounds how often Nova is asked for what it accepts and then undoes.
	mostTries = 3
)

// attachmentKind never takes a volume from a server that exists: only Retire does, once it has stopped.
func (c *cluster) attachmentKind() plan.Kind {
	return plan.Kind{
		Name: kindAttachment, Create: c.attach,
		List: func(ctx context.Context) (objects []plan.Object, err error) {
			volumes, err := c.listVolumes(ctx, prefixEtcd)
			for _, o := range volumes {
				for _, attachment := range o.Data.(cinderVolume).Attachments {
					objects = append(objects, attachmentObject(o.Name, o.ID, attachment.ServerID))
				}
			}
			return objects, err
		},
		Delete: func(ctx context.Context, o plan.Object) error {
			serverID := o.Attrs[attachmentServerID]
			if err := c.checkGone(ctx, serverID); err != nil {
				return err
			}
			return c.awaitRelease(ctx, o.Fields.String(attachmentVolume), serverID)
		},
	}
}

func attachmentObject(place, volumeID, serverID string) plan.Object {
	return plan.Object{
		Key: plan.Key{Name: place}, ID: volumeID + " on " + serverID,
		Fields: plan.Fields{attachmentVolume: volumeID, attachmentHolder: holder(serverID)},
		Attrs:  map[string]string{attachmentServerID: serverID},
	}
}

// attach goes by the volume's state, so that it takes up whatever a killed run has begun.
func (c *cluster) attach(ctx context.Context, r plan.Resource) (plan.Object, error) {
	volumeID, serverID := r.Fields.String(attachmentVolume), r.Inputs.String(attachmentServerID)
	if serverID == "" {
		return plan.Object{}, errOvertaken
	}
	tries := 0
	err := c.await(ctx, "the etcd volume of "+r.Name+" to be attached", attachmentLimit, func(ctx context.Context) error {
		volume, err := c.getVolume(ctx, volumeID)
		switch {
		case err != nil:
		case volume.isAttachedTo(serverID) && volume.Status == volumeInUse:
			return nil
		case volume.hasFailed():
			return fmt.Errorf("volume %s is in the state %s, and may hold etcd's data; ask the cloud's operator to mend it", volumeID, volume.Status)
		case volume.Status != volumeAvailable:
			err = c.dropStaleAttachments(ctx, volume)
			if user, inUse := errors.AsType[inUseError](err); inUse && user.server.ID == serverID {
				err = nil
			}
		case tries == mostTries:
			return fmt.Errorf("Nova failed %d times to attach volume %s; `openstack server event list %s` may say why", tries, volumeID, serverID)
		default:
			if err = c.requestAttachment(ctx, volume, serverID); err == nil {
				tries++
			}
		}
		if err != nil {
			return err
		}
		return volume.doing()
	})
	return attachmentObject(r.Name, volumeID, serverID), err
}

func (c *cluster) requestAttachment(ctx context.Context, volume cinderVolume, serverID string) error {
	if volume.Metadata[metadataUsed] == "" {
		used := document{"metadata": document{metadataUsed: "true"}}
		if err := exchange(ctx, c.cinder, http.MethodPost, "volumes/"+volume.ID+"/metadata", used, nil); err != nil {
			return err
		}
	}
	body := document{"volumeAttachment": document{"volumeId": volume.ID}}
	return c.unlessChanged(ctx, volume, c.callNova(ctx, http.MethodPost, "servers/"+serverID+"/os-volume_attachments", body, nil))
}

// detach takes a volume from a server that has stopped.
func (c *cluster) detach(ctx context.Context, volumeID string, server novaServer) error {
	tries := 0
	return c.await(ctx, "server "+server.Name+" to release its volumes", attachmentLimit, func(ctx context.Context) error {
		volume, err := c.getVolume(ctx, volumeID)
		switch {
		case err != nil:
		case volume.hasFailed() || volume.Status == "reserved":
			return nil // Nova cannot detach it, and lets go when the server is deleted.
		case volume.Status != volumeInUse && volume.Status != volumeAvailable:
		case !volume.isAttachedTo(server.ID):
			return nil
		case tries == mostTries:
			return fmt.Errorf("volume %s is still attached after %d requests; `openstack server event list %s` may say why", volumeID, tries, server.ID)
		default:
			err = c.unlessChanged(ctx, volume, c.callNova(ctx, http.MethodDelete, "servers/"+server.ID+"/os-volume_attachments/"+volumeID, nil, nil))
			if err == nil {
				tries++
			}
		}
		if err != nil {
			return rest.IgnoreGone(err)
		}
		return volume.doing()
	})
}

// awaitRelease frees a volume of a server that is gone.
func (c *cluster) awaitRelease(ctx context.Context, volumeID, serverID string) error {
	return c.await(ctx, "volume "+volumeID+" to be released", attachmentLimit, func(ctx context.Context) error {
		volume, err := c.getVolume(ctx, volumeID)
		if err != nil || !volume.isAttachedTo(serverID) {
			return rest.IgnoreGone(err)
		}
		if err := c.dropStaleAttachments(ctx, volume); err != nil {
			return err
		}
		return volume.doing()
	})
}

// dropStaleAttachments has Cinder forget the servers that Nova no longer knows. For any other it returns an inUseError.
func (c *cluster) dropStaleAttachments(ctx context.Context, volume cinderVolume) error {
	// Only this list shows an attachment that was begun and never finished.
	cinder := atVersion(c.cinder, cinderAttachments)
	type attachment struct {
		ID       string
		Instance string
		VolumeID string `json:"volume_id"`
	}
	attachments, err := rest.List[attachment](ctx, cinder, "attachments", "attachments", url.Values{"volume_id": {volume.ID}})
	isOld := rest.HasStatus(err, http.StatusNotAcceptable) || rest.IsGone(err)
	if isOld {
		for _, a := range volume.Attachments {
			attachments = append(attachments, attachment{a.ID, a.ServerID, volume.ID})
		}
	} else if err != nil {
		return err
	}
	for _, a := range attachments {
		// One without a server is a backup's, or a host's.
		if a.VolumeID != volume.ID || a.Instance == "" {
			continue
		}
		if err := c.checkGone(ctx, a.Instance); err != nil {
			return fmt.Errorf("volume %s: %w", volume.ID, err)
		}
		if isOld {
			err = exchange(ctx, c.cinder, http.MethodPost, "volumes/"+volume.ID+"/action", document{"os-detach": document{"attachment_id": a.ID}}, nil)
		} else {
			err = exchange(ctx, cinder, http.MethodDelete, "attachments/"+a.ID, nil, nil)
		}
		if err = rest.IgnoreGone(err); err != nil {
			return err
		}
	}
	return nil
}
