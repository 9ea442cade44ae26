package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/wait"
)

// missingAssets returns what the host lacks, besides the agent.
func (r *run) missingAssets(h *host) []assets.Asset {
	return slices.DeleteFunc(slices.Clone(r.desired.Software.Assets), func(asset assets.Asset) bool {
		return asset.Component == assets.Agent || asset.Arch != h.machine.Traits.Arch ||
			!slices.ContainsFunc(h.plan.MissingAssets, func(missing nodeapi.Asset) bool {
				return missing.Component == asset.Component && missing.SHA256 == asset.SHA256
			})
	})
}

// download gets and verifies every file that some host lacks, before any host is changed.
func (r *run) download(ctx context.Context) error {
	var wanted []assets.Asset
	needers := map[assets.Asset][]*host{}
	for _, h := range r.where((*host).isChosen) {
		for _, asset := range r.missingAssets(h) {
			if needers[asset] = append(needers[asset], h); len(needers[asset]) == 1 {
				wanted = append(wanted, asset)
			}
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	r.Display.Step("Getting and verifying %s from %s", count(len(wanted), "file"), r.source)
	found := make([]problem.List, len(wanted))
	var group errgroup.Group
	for i, asset := range wanted {
		group.Go(func() error {
			if _, err := r.source.Fetch(ctx, asset); err != nil {
				hosts := needers[asset]
				found[i] = hosts[0].fault(asset.Component, err, "once the source is mended, run the same command again")
				if len(hosts) > 1 {
					found[i][0].Host += fmt.Sprintf(" (and %d more)", len(hosts)-1)
				}
			}
			return nil
		})
	}
	_ = group.Wait() // the failures are in found
	return failed(ctx, "the software is not whole, so no host was changed", slices.Concat(found...))
}

// distribute puts the software on the hosts. It starts and restarts nothing.
func (r *run) distribute(ctx context.Context) error {
	hosts := r.where((*host).isChosen, func(h *host) bool { return len(h.plan.MissingPrograms)+len(r.missingAssets(h)) > 0 })
	if len(hosts) == 0 {
		return nil
	}
	r.Display.Step("Copying the software to %s", count(len(hosts), "host"))
	return failed(ctx, "copying the software", survey(hosts, func(h *host) problem.List {
		found := r.installPrograms(ctx, h)
		if found == nil {
			found = r.sendAssets(ctx, h)
		}
		if found == nil {
			h.plan.MissingPrograms, h.plan.MissingAssets = nil, nil
		}
		r.hostDone(h, found)
		return found
	}))
}

func (r *run) hostDone(h *host, found problem.List) {
	var err error
	if len(found) > 0 {
		err = errors.New(found[0].Component + ": " + found[0].Cause)
	}
	r.Display.HostDone(h.Name, err)
}

// packageLockLimit outlasts the unattended upgrade of a host's first boot.
const packageLockLimit = 10 * time.Minute

func (r *run) installPrograms(ctx context.Context, h *host) problem.List {
	missing := h.plan.MissingPrograms
	if len(missing) == 0 {
		return nil
	}
	r.Display.Host(h.Name, "installing %s", packages(missing))
	err := wait.Until(ctx, wait.Condition{
		What: "the package manager on " + h.Name, Limit: packageLockLimit, Report: r.Display.Waiting,
		Check: func(ctx context.Context) error {
			err := h.agent.InstallPrograms(ctx, missing)
			if refusal, ok := errors.AsType[*nodeapi.Error](err); err == nil || ok && refusal.Busy {
				return err
			}
			return wait.Hopeless(err)
		},
	})
	if err != nil {
		return h.fault("packages", err, "install "+packages(missing)+" on the host, then run the same command again")
	}
	return nil
}

func packages(programs []nodeapi.Program) string {
	text := programs[0].Package
	for _, program := range programs[1:] {
		text += ", " + program.Package
	}
	return text
}

func (r *run) sendAssets(ctx context.Context, h *host) problem.List {
	missing := r.missingAssets(h)
	r.Display.Host(h.Name, "receiving %s", count(len(missing), "file"))
	var cannotDownload atomic.Bool
	// With a second file in flight, one is unpacked and flushed while the other travels.
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2)
	for _, asset := range missing {
		group.Go(func() error {
			if err := r.sendAsset(ctx, h, asset, &cannotDownload); err != nil {
				return h.fault(asset.Component, fmt.Errorf("copying version %s: %w", asset.Version, err), "check the host's disk, then run the same command again")
			}
			return nil
		})
	}
	found, _ := errors.AsType[problem.List](group.Wait()) // there is no other kind
	return found
}

// addressForHosts returns where a host may download an asset, or "" if this computer must send it.
func (r *run) addressForHosts(ctx context.Context, asset assets.Asset) string {
	if r.sendsSoftware {
		return ""
	}
	return r.source.AddressForHosts(ctx, asset)
}

// sendAsset lets the host download the file, which spares this computer's link, until that fails once.
func (r *run) sendAsset(ctx context.Context, h *host, asset assets.Asset, cannotDownload *atomic.Bool) error {
	file, err := r.source.Fetch(ctx, asset)
	if err != nil {
		return err
	}
	content, err := os.Open(file)
	if err != nil {
		return err
	}
	defer content.Close()
	i := slices.IndexFunc(h.plan.MissingAssets, func(a nodeapi.Asset) bool { return a.Component == asset.Component && a.SHA256 == asset.SHA256 })
	if address := r.addressForHosts(ctx, asset); address != "" && !cannotDownload.Load() {
		info, err := content.Stat()
		if err != nil {
			return err
		}
		err = h.agent.Download(ctx, nodeapi.Download{
			Asset: h.plan.MissingAssets[i], URL: address, Size: info.Size(), Environment: nodeconfig.ProxyVariables(r.desired.Spec),
		})
		if !errors.As(err, new(*nodeapi.Error)) {
			return err
		}
		if !cannotDownload.Swap(true) {
			r.Display.Host(h.Name, "receiving the files from here, since it cannot download %s: %v", address, err)
		}
	}
	return h.agent.SendAsset(ctx, h.plan.MissingAssets[i], content)
}
