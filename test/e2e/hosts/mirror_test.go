//go:build e2e && linux

package hosts

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/slipway/slipway/internal/assets"
	h "github.com/slipway/slipway/test/e2e/harness"
)

func TestInstallsFromACopiedMirror(t *testing.T) {
	h.OnlyInFull(t)
	lab := h.Enter(t, 2)
	if lab == nil {
		return
	}
	labMirror, mirror, worker := os.Getenv("SLIPWAY_ASSETS"), t.TempDir(), lab.Machines[1]
	t.Setenv("SLIPWAY_ASSETS", "")
	text := fmt.Sprintf(unpinned, lab.Key, lab.Machines[0].Address, worker.Address)
	manifest := h.WriteFile(t, "cluster.yaml", strings.Replace(text, "spec:\n", "spec:\n  localPath: {enabled: false}\n  assets: {fileRepository: "+mirror+"}\n", 1))

	// Upstream and the download cache end with this step.
	h.Step(t, "a mirror is filled from upstream", func(t *testing.T) {
		h.NewHome(t)
		t.Setenv("SSL_CERT_FILE", h.WriteFile(t, "authority.pem", serveUpstream(t, lab.Gateway, labMirror)))
		fill := []string{"get", "assets", "-f", manifest, "--arch", runtime.GOARCH, "--copy"}
		killed := h.Start(t, "", "slipway", fill...)
		killed.Await(t, "Copied ")
		killed.Signal(t, os.Kill).Wait()
		h.Lacks(t, h.Slipway(t, fill...).OK(t), " 0 there already")
		h.Contains(t, h.Slipway(t, fill...).OK(t), ": 0 copied")
	})
	h.Step(t, "a cluster installs from it alone", func(t *testing.T) {
		h.Lacks(t, h.Slipway(t, "apply", "-f", manifest, "--yes").OK(t), "custom mirror")
		h.Validate(t, "--probe")
		h.Contains(t, h.Slipway(t, "get", "assets", "--name", "demo").OK(t), mirror+"/kubelet/1.34.99/", mirror+"/pause/")
	})

	first, second := savedImage(t, labMirror, "one"), savedImage(t, labMirror, "two")
	load := func(t *testing.T, archive string, flags ...string) h.Result {
		return h.Slipway(t, append([]string{"toolbox", "load-image", archive, "--name", "demo"}, flags...)...)
	}
	actions := func(t *testing.T, result h.Result) string { return strings.Join(strings.Fields(result.OK(t)), " ") }
	runPod := func(t *testing.T, pod, want string) {
		h.Kubectl(t, "run", pod, "--image", savedName, "--restart=Never").OK(t)
		h.Eventually(t, pod+" has said "+want, func() error {
			if log := h.Kubectl(t, "logs", pod); strings.TrimSpace(log.Stdout) != want {
				return fmt.Errorf("its log is %s", log.Output())
			}
			return nil
		})
	}
	h.Step(t, "a loaded image runs", func(t *testing.T) {
		h.Contains(t, actions(t, load(t, first)), "worker "+fullName+" load", "Nothing was changed")
		h.Lacks(t, worker.Run(t, "/opt/slipway/bin/ctr images list -q"), fullName)
		h.Lacks(t, load(t, first, "--limit", "worker", "--yes").OK(t), "cp ")
		h.Contains(t, actions(t, load(t, first)), "cp "+fullName+" load", "worker "+fullName+" none")
		runPod(t, "first", "one")
	})
	h.Step(t, "a node that is down stops no other", func(t *testing.T) {
		control := lab.Machines[0]
		control.Power(t, "off")
		h.Contains(t, load(t, second, "--yes").Fails(t, "1 of 2 nodes failed", "host cp").Stdout, "replace")
		control.Power(t, "on")
		h.Validate(t)
		runPod(t, "second", "two")
	})
	h.Step(t, "images for other machines are refused", func(t *testing.T) {
		load(t, first, "--limit", "absent", "--yes").Fails(t, "--limit")
		foreign, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: "s390x"})
		h.Must(t, err)
		load(t, save(t, foreign), "--yes").Fails(t, "no node was changed", "host worker", "linux/s390x")
	})
}

const savedName, fullName = "app:1", "docker.io/library/app:1"

// savedImage returns an archive of the lab's busybox, made to say a word.
func savedImage(t *testing.T, mirror, word string) string {
	index := h.MirrorIndex(t, mirror)
	busybox := index.Files[slices.IndexFunc(index.Files, func(f assets.IndexFile) bool { return f.Component == "busybox" })]
	dir := t.TempDir()
	h.Run(t, "tar", "-C", dir, "-xf", filepath.Join(mirror, busybox.Path)).OK(t)
	list, err := layout.ImageIndexFromPath(dir)
	h.Must(t, err)
	images, err := partial.FindImages(list, func(v1.Descriptor) bool { return true })
	h.Must(t, err)
	image, err := mutate.Config(images[0], v1.Config{Cmd: []string{"/bin/echo", word}})
	h.Must(t, err)
	return save(t, image)
}

// save writes an archive in the form of `docker save`.
func save(t *testing.T, image v1.Image) string {
	path := filepath.Join(t.TempDir(), "app.tar")
	h.Must(t, tarball.WriteToFile(path, name.MustParseReference(savedName), image))
	return path
}
