package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/assets/image"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/progress"
	"github.com/slipway/slipway/internal/spec"
)

// Filled counts the files and images that Fill has copied, and those that were there.
type Filled struct {
	Folder   string `json:"folder,omitempty"`
	Registry string `json:"registry,omitempty"`
	Copied   int    `json:"copied"`
	Present  int    `json:"present"`
}

// folderToFill is empty if the cluster has only a registry to fill.
func folderToFill(cluster spec.ClusterSpec, to string) (string, error) {
	location := cmp.Or(to, cluster.Assets.FileRepository)
	if location == "" && cluster.Assets.ContainerRegistry != "" {
		return "", nil
	} else if location == "" {
		return "", errors.New("there is nowhere to copy to; name a folder with --to or in spec.assets.fileRepository")
	}
	folder, err := assets.FolderPath(location)
	if err != nil {
		return "", fmt.Errorf("%w; fill a folder with --to, and serve or upload that", err)
	}
	return folder, nil
}

const parallelCopies = 4

// filling is one run of Fill.
type filling struct {
	*Needs
	display *progress.Display
	// into is nil if there is no folder.
	into *assets.Folder
	jobs errgroup.Group

	mu     sync.Mutex
	result Filled
	faults problem.List
}

// Fill copies needs that were found with Copy to their folder and their registry.
// What cannot be had stops nothing else, and is named at the end.
func (o Operator) Fill(ctx context.Context, needs *Needs) (_ Filled, err error) {
	f := &filling{Needs: needs, display: o.Display, result: Filled{Folder: needs.folder, Registry: needs.cluster.Assets.ContainerRegistry}}
	f.jobs.SetLimit(parallelCopies)
	if f.folder == "" {
		f.display.Warn("only images are copied; for the files, name a folder with --to")
	} else {
		if f.into, err = assets.OpenFolder(f.folder); err != nil {
			return Filled{}, fmt.Errorf("mirror %s: %w", f.folder, err)
		}
		defer func() { err = errors.Join(err, f.into.Close()) }()
		f.copyFiles(ctx)
	}
	f.copyImages(ctx)
	_ = f.jobs.Wait() // the failures are in faults
	if ctx.Err() != nil {
		return f.result, &Failure{What: "filling the mirror", Ended: context.Cause(ctx)}
	}
	slices.SortFunc(f.faults, func(a, b problem.Problem) int { return cmp.Compare(a.Component, b.Component) })
	return f.result, failed(ctx, fmt.Sprintf("the mirror is not whole: it has %d of the files and images, and the same command goes on with these",
		f.result.Copied+f.result.Present), f.faults)
}

// start runs a job that reports whether it had anything to copy.
func (f *filling) start(ctx context.Context, what string, job func() (copied bool, err error)) {
	f.jobs.Go(func() error {
		if ctx.Err() != nil {
			return nil
		}
		copied, err := job()
		f.mu.Lock()
		defer f.mu.Unlock()
		switch {
		case err != nil:
			f.faults = append(f.faults, problem.Problem{Component: what, Cause: err.Error(), Next: afterCopyFault(err)})
		case copied:
			f.display.Step("Copied %s", what)
			f.result.Copied++
		default:
			f.result.Present++
		}
		return nil
	})
}

func afterCopyFault(err error) string {
	switch {
	case errors.Is(err, assets.ErrOtherBuild):
		return "fill another folder, or take that entry out of the mirror's index.json if no cluster uses it"
	case errors.As(err, new(*fs.PathError)):
		return "check that path, and the room on its disk"
	}
	return image.Advice(err)
}

func (f *filling) copyFiles(ctx context.Context) {
	if f.software.Custom && f.into.MarkCustom() {
		f.display.Warn("%s is now marked as custom, since it gets builds other than upstream's; clusters will trust every hash in its index", f.folder)
	}
	for _, file := range f.Files {
		what := fmt.Sprintf("%s %s for %s", file.Component, file.Version, file.Arch)
		if file.Image != "" {
			what = fmt.Sprintf("image %s for %s", file.Image, file.Arch)
		}
		f.start(ctx, what, func() (bool, error) { return f.copyFile(ctx, file.asset()) })
	}
}

func (f *filling) copyFile(ctx context.Context, asset assets.Asset) (copied bool, err error) {
	var path string
	if assets.IsOwn(asset.Component) {
		if asset, path, err = f.source.Own(ctx, asset.Component, asset.Arch); err != nil {
			return false, err
		}
	}
	if has, err := f.into.Has(asset); has || err != nil {
		return false, err
	}
	if path == "" {
		if path, err = f.source.Fetch(ctx, asset); err != nil {
			return false, err
		}
	}
	content, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer content.Close()
	return true, f.into.Add(asset, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
}
