package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/assets/image"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/spec"
)

// LoadImageOptions say what LoadImage is to do.
type LoadImageOptions struct {
	Name string
	// Archive is the path of an OCI archive, or of one from `docker save`.
	Archive string
	// Limit, if set, picks the names of the hosts that get the images.
	Limit   func(hosts []spec.Host) ([]string, error)
	Execute bool
}

// ImageLoad is what one node lacked of one image.
type ImageLoad struct {
	Node   string `json:"node"`
	Image  string `json:"image"`
	Digest string `json:"digest"`
	// Action is load, replace or none.
	Action string `json:"action"`
}

// Changes reports whether the node lacked the image.
func (l ImageLoad) Changes() bool { return l.Action != "none" }

// imageLoadLimit bounds the work on one node.
const imageLoadLimit = time.Hour

// LoadImage puts an archive's images on a cluster's nodes. A node that fails stops no other, so
// there may be both results and an error. It takes no lock, since it changes nothing that the state describes.
func (o Operator) LoadImage(ctx context.Context, options LoadImageOptions) ([]ImageLoad, error) {
	ctx, r, err := o.openExisting(ctx, options.Name, "")
	if err != nil {
		return nil, err
	}
	defer r.close()
	if r.onFleet() {
		return nil, fmt.Errorf("cluster %s is on AWS, where Slipway does not log in to the machines, and Auto Scaling replaces them; "+
			"push the image to a registry that the nodes reach, such as ECR, and name it there in the pod", r.name)
	}
	archive, err := image.Open(ctx, options.Archive)
	if err != nil {
		return nil, fmt.Errorf("archive %s: %w", options.Archive, err)
	}
	defer archive.Close()
	if !r.entry.Status.Started {
		return nil, r.notStarted()
	}
	chosen, err := r.nodesWithin(options.Limit)
	if err != nil {
		return nil, err
	}
	r.startDialer(0)
	if err := r.observe(ctx, nil, chosen); err != nil {
		return nil, err
	}
	nodes := r.where(chosen)
	if len(nodes) == 0 {
		return nil, errors.New("no node is chosen, and a host that only runs etcd has no pods; `slipway get instances` lists the hosts")
	}
	if err := failed(ctx, "no node was changed", unfitNodes(nodes, archive.Images)); err != nil {
		return nil, err
	}
	r.warnOfMirrored(archive.Images)

	loads := make([][]ImageLoad, len(nodes))
	found := survey(nodes, func(h *host) (found problem.List) {
		loads[slices.Index(nodes, h)], found = r.loadOn(ctx, h, archive.Images, options.Execute)
		return found
	})
	return slices.Concat(loads...), failed(ctx, fmt.Sprintf("%d of %s failed", len(found), count(len(nodes), "node")), found)
}

func (r *run) nodesWithin(limit func([]spec.Host) ([]string, error)) (chosen func(*host) bool, err error) {
	var limited []string
	if limit != nil {
		var members []spec.Host
		for _, member := range r.entry.Status.Members {
			members = append(members, member.SpecHost())
		}
		limited, err = limit(members)
	}
	return func(h *host) bool {
		return h.wasStarted() && h.isNode() && (limit == nil || slices.Contains(limited, h.Name))
	}, err
}

// unfitNodes names the nodes for whose architecture the archive lacks one of its images.
func unfitNodes(nodes []*host, images []image.Image) (found problem.List) {
	for _, h := range nodes {
		arch := h.machine.Traits.Arch
		for _, one := range images {
			if !slices.ContainsFunc(images, func(i image.Image) bool { return i.Name.String() == one.Name.String() && i.RunsOn(arch) }) {
				found = append(found, h.fault("image", fmt.Errorf("the archive has %s for %s, and not for linux/%s", one.Name, one.Platform(), arch),
					"save the image for that platform, or leave the node out with --limit")...)
				break
			}
		}
	}
	return found
}

func (r *run) warnOfMirrored(images []image.Image) {
	for _, one := range images {
		if slices.ContainsFunc(r.entry.Status.Software.Assets, func(a assets.Asset) bool { return a.Image == one.Name.String() && one.RunsOn(a.Arch) }) {
			r.Display.Warn("the cluster has %s from its mirror too, and new nodes get that one; a tag of its own would keep the two apart", one.Name)
		}
	}
}

func (r *run) loadOn(ctx context.Context, h *host, images []image.Image, execute bool) (loads []ImageLoad, found problem.List) {
	ctx, cancel := context.WithTimeoutCause(ctx, imageLoadLimit, fmt.Errorf("gave up after %s", imageLoadLimit))
	defer cancel()
	if h.isUp() {
		r.attach(ctx, h) // which refuses a host that was wiped, or is another cluster's
	}
	if h.down != nil {
		return nil, problem.List{*h.down}
	}
	listing, err := h.conn.Run(ctx, nil, nodeapi.CtrPath, "images", "list")
	if err != nil {
		return nil, h.fault("containerd", err, "see what is wrong with `slipway validate cluster --name "+r.name+"`")
	}
	var missing []image.Image
	for _, one := range images {
		if one.RunsOn(h.machine.Traits.Arch) {
			load := ImageLoad{Node: h.Name, Image: one.Name.String(), Digest: one.Digest, Action: loadAction(string(listing), one)}
			if loads = append(loads, load); load.Changes() {
				missing = append(missing, one)
			}
		}
	}
	if !execute || len(missing) == 0 {
		return loads, nil
	}
	r.Display.Host(h.Name, "receiving %s", count(len(missing), "image"))
	if err := r.importImages(ctx, h, missing); err != nil {
		loads, found = nil, h.fault("containerd", err, "check the node's disk, then run the same command again")
	}
	r.hostDone(h, found)
	return loads, found
}

// loadedLabel is set last, so an image that has it is unpacked and on disk.
func loadedLabel(one image.Image) string { return "slipway/loaded=" + one.Digest }

// loadAction reads the output of `ctr images list`.
func loadAction(listing string, one image.Image) string {
	for line := range strings.Lines(listing) {
		switch fields := strings.Fields(line); {
		case len(fields) == 0 || fields[0] != one.Name.String():
		case !slices.Contains(fields, one.Digest):
			return "replace"
		case strings.Contains(line, loadedLabel(one)):
			return "none"
		}
	}
	return "load"
}

func (r *run) importImages(ctx context.Context, h *host, images []image.Image) error {
	content, to := io.Pipe()
	defer content.Close()
	go func() { to.CloseWithError(image.Write(to, images...)) }()
	if _, err := h.conn.Run(ctx, content, nodeapi.CtrPath, "images", "import", "--local", "-"); err != nil {
		return err
	}
	// containerd does not flush what it unpacks, and a power cut would leave empty files.
	if _, err := h.conn.Run(ctx, nil, "sync", "-f", r.runtimeOf(h).RootDir); err != nil {
		return err
	}
	for _, one := range images {
		// Pinned, because the kubelet could not pull an image that it has collected.
		if _, err := h.conn.Run(ctx, nil, nodeapi.CtrPath, "images", "label", one.Name.String(), "io.cri-containerd.pinned=pinned", loadedLabel(one)); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) runtimeOf(h *host) *nodeapi.Runtime {
	return nodeconfig.Prepared(nodeconfig.Cluster{Software: r.entry.Status.Software}, h.machine).Runtime
}
