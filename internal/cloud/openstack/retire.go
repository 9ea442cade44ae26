package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/cloud/placement"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/wait"
)

const stopLimit = 5 * time.Minute

// Retire stops a server, releases its volumes, and deletes it. It can be repeated.
func (p *Provider) Retire(ctx context.Context, request cloud.Request, server cloud.Server, report plan.Reporter) error {
	c, err := p.open(request, report)
	if err != nil || server.ID == "" {
		return err
	}
	if err := c.retire(ctx, server); err != nil {
		return fmt.Errorf("retiring server %s (%s): %w", server.Name, server.ID, err)
	}
	c.report.Detail("Deleted server %s (%s)", server.Name, server.ID)
	return nil
}

func (c *cluster) retire(ctx context.Context, old cloud.Server) error {
	if err := c.checkSuccessor(ctx, old.Name); err != nil {
		return fmt.Errorf("it stays, since no server could take its place: %w", err)
	}
	server, err := c.stop(ctx, old)
	if rest.IgnoreGone(err) != nil {
		return err
	}
	bootVolume := server.record(serverBootVolumeID)
	// In any other state Nova detaches nothing, but its deletion ends the server before it lets the volumes go.
	if server.Status == serverShutOff && server.Task != taskDeleting {
		group, ctx := errgroup.WithContext(ctx)
		for _, volume := range server.Volumes {
			if volume.ID != bootVolume {
				group.Go(func() error { return c.detach(ctx, volume.ID, server) })
			}
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	if err := c.deleteServer(ctx, old.Name, old.ID); err != nil {
		return err
	}
	if old.EtcdVolume != nil {
		if err := c.awaitRelease(ctx, old.EtcdVolume.ID, old.ID); err != nil {
			return err
		}
	}
	if bootVolume != "" {
		return c.deleteVolume(ctx, kindBootVolume+" "+old.Name, bootVolume)
	}
	return nil
}

// checkSuccessor finds what no survey minds while the server exists, such as an image that has been deleted.
func (c *cluster) checkSuccessor(ctx context.Context, name string) error {
	places := placement.Places(c.Config, c.Surge)
	i := slices.IndexFunc(places, func(p placement.Place) bool { return p.Name == name })
	if i < 0 {
		return nil
	}
	d := &design{Request: c.Request, facts: &Facts{}}
	if err := c.readCatalog(ctx, &d.facts.Compute); err != nil {
		return err
	}
	d.addKeyPair(true)
	if image, _ := d.chooseForServer(places[i]); places[i].Group.OpenStack().BootFromVolume {
		d.addBootVolume(places[i], image)
	}
	return errors.Join(d.faults...)
}

// stop returns the server once it no longer runs, or is in a state from which Nova can only delete it.
func (c *cluster) stop(ctx context.Context, old cloud.Server) (server novaServer, err error) {
	err = c.await(ctx, "server "+old.Name+" to stop", stopLimit, func(ctx context.Context) (err error) {
		if server, err = c.getServer(ctx, old.ID); err != nil {
			return err
		}
		_, ours := c.markedIn(server.Metadata)
		switch {
		case !ours:
			return errors.New("its metadata does not have this cluster's ID, so Slipway leaves it alone")
		case server.Locked:
			return errLocked(server)
		case !server.hasRun() || server.Task == taskDeleting || server.Status == serverSoftDeleted:
			return nil
		case server.Task != "":
		case server.state() == cloud.Stopped:
			return nil
		default:
			if err := c.callNova(ctx, http.MethodPost, "servers/"+old.ID+"/action", document{"os-stop": nil}, nil); err != nil {
				return err
			}
		}
		return server.doing()
	})
	if errors.As(err, new(*wait.Error)) && ctx.Err() == nil {
		err = fmt.Errorf("%w; its host may be down, and it keeps its volumes while it might still write to them."+
			" Once you know that it is off, run `openstack server delete %s`, and update the cluster", err, old.ID)
	}
	return server, err
}
