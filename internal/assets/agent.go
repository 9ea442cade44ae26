package assets

import (
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

const (
	modulePath   = "github.com/slipway/slipway"
	buildTimeout = 15 * time.Minute
)

var (
	elfMachines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}
	moduleLine  = regexp.MustCompile(`(?m)^module\s+` + regexp.QuoteMeta(modulePath) + `\s*$`)
	// A version with +dirty, or "dev", is in no module proxy.
	moduleVersion = regexp.MustCompile(`^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$`)
)

type ownFile struct {
	asset Asset
	path  string
}

// Agent is Own for slipway-node.
func (s *Source) Agent(ctx context.Context, arch string) (asset Asset, path string, err error) {
	return s.Own(ctx, Agent, arch)
}

// Own returns one of Slipway's programs for Linux on an architecture: the one beside this
// program, else the mirror's of this version, else one built with Go.
func (s *Source) Own(ctx context.Context, component, arch string) (asset Asset, path string, err error) {
	found, err := s.own.get(ctx, component+" "+arch, func() (ownFile, error) {
		program, err := os.Executable()
		if err == nil {
			program, err = filepath.EvalSymlinks(program)
		}
		if err != nil {
			return ownFile{}, fmt.Errorf("looking for %s beside this program: %w", component, err)
		}
		return s.findOwn(ctx, filepath.Dir(program), OwnAsset(component, arch))
	})
	return found.asset, found.path, err
}

func (s *Source) findOwn(ctx context.Context, folder string, asset Asset) (ownFile, error) {
	if _, supported := elfMachines[asset.Arch]; !supported {
		return ownFile{}, fmt.Errorf("architecture %q is not supported; hosts must be amd64 or arm64", asset.Arch)
	}
	path, err := programBeside(folder, asset.Component, asset.Arch)
	if err != nil {
		return ownFile{}, err
	}
	if path == "" && s.mirror != nil {
		index, err := s.index(ctx)
		if err != nil {
			return ownFile{}, fmt.Errorf("looking for %s: %w", describe(asset), err)
		}
		if file, listed := index.find(asset); listed {
			path, err := s.obtain(ctx, file.Asset)
			return ownFile{file.Asset, path}, err
		}
	}
	if path == "" {
		if path, err = s.buildOwn(ctx, findCheckout(folder), asset); err != nil {
			return ownFile{}, fmt.Errorf("%s is neither beside this program nor in a mirror, and cannot be built: %w\nput %s-linux-%s of the same version into %s",
				describe(asset), err, asset.Component, asset.Arch, folder)
		}
	}
	asset.SHA256, err = hashFile(path)
	return ownFile{asset, path}, err
}

// programBeside returns the program in folder, or "" if there is none for arch.
func programBeside(folder, component, arch string) (string, error) {
	for _, name := range []string{component + "-linux-" + arch, component} {
		path := filepath.Join(folder, name)
		program, err := elf.Open(path)
		fits := err == nil && program.Machine == elfMachines[arch]
		if err == nil {
			program.Close()
		}
		switch {
		case fits:
			return path, nil
		case errors.Is(err, fs.ErrNotExist):
		case errors.As(err, new(*fs.PathError)):
			return "", fmt.Errorf("reading %s: %w", component, err)
		case name != component:
			return "", fmt.Errorf("%s is not a Linux program for %s; replace or remove it", path, arch)
		}
	}
	return "", nil
}

// findCheckout returns the checkout of Slipway that holds folder, or "".
func findCheckout(folder string) string {
	for ; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if data, err := os.ReadFile(filepath.Join(folder, "go.mod")); err == nil && moduleLine.Match(data) {
			return folder
		}
	}
	return ""
}

// buildOwn builds from the checkout, or from the published module if there is none.
func (s *Source) buildOwn(ctx context.Context, checkout string, asset Asset) (string, error) {
	if checkout == "" && !moduleVersion.MatchString(asset.Version) {
		return "", errors.New("this program is no published version and lies in no checkout")
	}
	if _, err := exec.LookPath("go"); err != nil {
		return "", errors.New("there is no go on PATH")
	}
	cache, err := openCache()
	if err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp(cache, partialPattern)
	if err != nil {
		return "", cacheError(err)
	}
	defer os.RemoveAll(scratch)

	s.report("building " + describe(asset))
	ctx, cancel := context.WithTimeoutCause(ctx, buildTimeout, fmt.Errorf("gave up after %s", buildTimeout))
	defer cancel()
	stamp, mainPackage := asset.Version, modulePath+"/cmd/"+asset.Component
	if digits.MatchString(stamp[:1]) {
		stamp = "v" + stamp
	}
	if checkout == "" {
		// `go install PACKAGE@VERSION` refuses to cross-compile into a chosen folder. This has the same go.mod and go.sum.
		module := modulePath + "@" + stamp
		if _, err := runGo(ctx, scratch, asset.Arch, "mod", "download", module); err != nil {
			return "", err
		}
		if checkout, err = runGo(ctx, scratch, asset.Arch, "list", "-m", "-f", "{{.Dir}}", module); err != nil {
			return "", err
		}
	}
	built := filepath.Join(scratch, asset.Component)
	_, err = runGo(ctx, checkout, asset.Arch, "build", "-trimpath", "-buildvcs=false",
		"-ldflags=-s -w -X "+modulePath+"/internal/version.version="+stamp, "-o", built, mainPackage)
	if err != nil {
		return "", err
	}
	hash, err := hashFile(built)
	if err != nil {
		return "", err
	}
	return filepath.Join(cache, hash), os.Rename(built, filepath.Join(cache, hash))
}

func runGo(ctx context.Context, folder, arch string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, "go", args...)
	command.Dir, command.WaitDelay = folder, time.Second
	// Hosts may have older processors than the operator's own settings assume.
	command.Env = append(command.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch, "GOAMD64=v1", "GOARM64=v8.0", "GOWORK=off")
	var said bytes.Buffer
	command.Stderr = &said
	output, err := command.Output()
	if err == nil {
		return strings.TrimSpace(string(output)), nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	lines := strings.Split(strings.TrimSpace(said.String()), "\n")
	return "", fmt.Errorf("go %s: %w\n  %s", args[0], err, strings.Join(lines[max(len(lines)-10, 0):], "\n  "))
}
