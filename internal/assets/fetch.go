package assets

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const partialPattern = ".partial-*"

// Fetch returns the path of a local file that has the asset's hash.
func (s *Source) Fetch(ctx context.Context, asset Asset) (path string, err error) {
	if asset.Component == CloudController {
		_, path, err = s.Own(ctx, asset.Component, asset.Arch)
		return path, err
	}
	return s.obtain(ctx, asset)
}

func (s *Source) obtain(ctx context.Context, asset Asset) (path string, err error) {
	if !validHash.MatchString(asset.SHA256) {
		return "", fmt.Errorf("%s: %q is not a sha256", describe(asset), asset.SHA256)
	}
	path, err = s.files.get(ctx, asset.SHA256, func() (string, error) {
		select {
		case s.slots <- struct{}{}:
			defer func() { <-s.slots }()
			return s.fetch(ctx, asset)
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	})
	if err != nil {
		return "", fmt.Errorf("%s: %w", describe(asset), err)
	}
	return path, nil
}

func (s *Source) fetch(ctx context.Context, asset Asset) (string, error) {
	if cache, err := cachePath(); err == nil {
		path := filepath.Join(cache, asset.SHA256)
		if hash, err := hashFile(path); hash == asset.SHA256 {
			return path, nil
		} else if err == nil {
			s.report("the cached copy of " + describe(asset) + " is damaged")
			os.Remove(path)
		}
	}
	if s.mirror == nil {
		return s.fetchUpstream(ctx, asset)
	}

	index, err := s.index(ctx)
	if err != nil {
		return "", err
	}
	file, listed := index.find(asset)
	if !listed {
		return "", fmt.Errorf("mirror %s does not have it; add it there, or name the mirror that the cluster was built from in %s", s, MirrorVariable)
	}
	if file.SHA256 != asset.SHA256 {
		return "", fmt.Errorf("mirror %s lists sha256 %s, but this cluster uses %s; put the original file back, or choose another version in the spec", s, file.SHA256, asset.SHA256)
	}
	const next = "replace that file with a good copy"
	if s.mirror.url != nil {
		return s.download(ctx, asset, s.mirror.address(file.Path), next)
	}
	path := filepath.Join(s.mirror.folder, file.Path)
	hash, err := hashFile(path)
	if err != nil {
		return "", fmt.Errorf("%w; the mirror's index lists that file, so put it there", err)
	}
	if hash != asset.SHA256 {
		return "", wrongHash(path, hash, asset, next)
	}
	return path, nil
}

func (s *Source) fetchUpstream(ctx context.Context, asset Asset) (string, error) {
	location := upstreamAddress(asset)
	if location == "" {
		return "", fmt.Errorf("it came from a mirror, and upstream has no file with sha256 %s; name that mirror in %s", asset.SHA256, MirrorVariable)
	}
	address, err := url.Parse(location)
	if err != nil {
		return "", err
	}
	return s.download(ctx, asset, address, "try again, and check whether a proxy changes downloads; if the cluster was built from a mirror, name it in "+MirrorVariable)
}

func wrongHash(place, hash string, asset Asset, next string) error {
	return fmt.Errorf("checksum mismatch: %s has sha256 %s, but %s is expected; %s", place, hash, asset.SHA256, next)
}

// download puts a file into the cache, where it appears only once it is verified.
func (s *Source) download(ctx context.Context, asset Asset, address *url.URL, nextIfWrong string) (string, error) {
	cache, err := openCache()
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp(cache, partialPattern)
	if err != nil {
		return "", cacheError(err)
	}
	defer os.Remove(file.Name())
	defer file.Close()

	s.report("downloading " + describe(asset))
	hash, size := sha256.New(), int64(0)
	err = s.web.retry(ctx, address, func() error {
		return s.web.get(ctx, address, size, func(body io.Reader, resumed bool) error {
			if !resumed {
				hash.Reset()
				size = 0
			}
			n, err := io.Copy(io.MultiWriter(io.NewOffsetWriter(file, size), hash), body)
			size += n
			if errors.As(err, new(*fs.PathError)) {
				return backoff.Permanent(err)
			}
			return err
		})
	})
	switch {
	case errors.As(err, new(*fs.PathError)):
		return "", cacheError(err)
	case err != nil && ctx.Err() != nil:
		return "", err
	case err != nil:
		return "", fmt.Errorf("downloading %w; check that address and HTTPS_PROXY, or name a mirror in %s", err, MirrorVariable)
	}
	if got := hex.EncodeToString(hash.Sum(nil)); got != asset.SHA256 {
		return "", wrongHash(printable(address), got, asset, nextIfWrong)
	}
	if err := errors.Join(file.Truncate(size), file.Close()); err != nil {
		return "", cacheError(err)
	}
	// No fsync: every run hashes a cached file before it uses it.
	path := filepath.Join(cache, asset.SHA256)
	if err := os.Rename(file.Name(), path); err != nil {
		return "", cacheError(err)
	}
	return path, nil
}

func cachePath() (string, error) {
	base, err := os.UserCacheDir()
	return filepath.Join(base, "slipway", "assets"), err
}

// openCache makes the cache's folder, and clears away what killed runs left in it.
func openCache() (string, error) {
	cache, err := cachePath()
	if err == nil {
		err = os.MkdirAll(cache, 0o700)
	}
	if err != nil {
		return "", cacheError(err)
	}
	partials, _ := fs.Glob(os.DirFS(cache), partialPattern)
	for _, name := range partials {
		path := filepath.Join(cache, name)
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > time.Hour {
			os.RemoveAll(path)
		}
	}
	return cache, nil
}

func cacheError(err error) error {
	return fmt.Errorf("writing to the download cache: %w; make room there, or set XDG_CACHE_HOME (HOME on macOS) to a writable folder", err)
}

func hashFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}
