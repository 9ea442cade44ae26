//go:build linux

package node

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/nodeapi"
)

func ctr(ctx context.Context, runtime *nodeapi.Runtime, arguments ...string) (string, error) {
	return system.Run(ctx, "", append([]string{runtime.Ctr, "--address", runtime.Socket, "--namespace", "k8s.io"}, arguments...)...)
}

// archiveLabel marks an image with the hash of the archive that it came from.
const archiveLabel = "slipway/archive"

// listImages returns containerd's list as it comes, in protobuf. Every command asks every node for it,
// and this one gRPC call is far less work than ctr, which also measures each image.
func listImages(ctx context.Context, socket string) ([]byte, error) {
	transport := &http.Transport{Protocols: nodeapi.Protocols(), DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}
	defer transport.CloseIdleConnections()
	emptyMessage := bytes.NewReader(make([]byte, 5))
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://containerd/containerd.services.images.v1.Images/List", emptyMessage)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}, "Containerd-Namespace": {"k8s.io"}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

// missingImages returns the images that containerd lacks: all of them, if it does not answer.
func missingImages(ctx context.Context, config nodeapi.Config) []nodeapi.Asset {
	images := slices.DeleteFunc(slices.Clone(config.Assets), func(a nodeapi.Asset) bool { return a.Image == "" })
	if len(images) == 0 || system.Absent(config.Runtime.Socket) {
		return images
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	listing, _ := listImages(ctx, config.Runtime.Socket) // loading them will tell what is wrong
	// In protobuf, the key of a label is followed by the tag and the length of its value.
	return slices.DeleteFunc(images, func(a nodeapi.Asset) bool { return bytes.Contains(listing, []byte(archiveLabel+"\x12\x40"+a.SHA256)) })
}

func loadImages(ctx context.Context, runtime *nodeapi.Runtime, images []nodeapi.Asset) error {
	if len(images) == 0 {
		return nil
	}
	for _, image := range images {
		if _, err := ctr(ctx, runtime, "images", "import", "--local", image.Paths()[0]); err != nil {
			return fmt.Errorf("loading the image %s: %w", image.Image, err)
		}
	}
	// containerd does not flush what it unpacks, and a power cut would leave empty files.
	if err := system.SyncFileSystems(runtime.RootDir); err != nil {
		return err
	}
	for _, image := range images {
		// Pinned, because an image that the kubelet collects may not be pullable.
		if _, err := ctr(ctx, runtime, "images", "label", image.Image, "io.cri-containerd.pinned=pinned", archiveLabel+"="+image.SHA256); err != nil {
			return fmt.Errorf("the mirror's archive of %s does not hold an image of that name: %w", image.Image, err)
		}
	}
	return nil
}
