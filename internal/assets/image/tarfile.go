package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const maxDocumentSize = 16 << 20

var (
	gzipMagic = []byte{0x1f, 0x8b}
	zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}
)

// tarFile gives any number of readers the members of an archive. Since a blob is found by
// the hash that it really has, a damaged one counts as missing.
type tarFile struct {
	file     *os.File
	byPath   map[string]member
	byDigest map[v1.Hash]member
}

type member struct {
	offset, size int64
	digest       v1.Hash
}

func openTar(ctx context.Context, name string) (*tarFile, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	if file, err = seekable(ctx, file); err != nil {
		return nil, err
	}
	t := &tarFile{file: file, byPath: map[string]member{}, byDigest: map[v1.Hash]member{}}
	if err := t.scan(ctx); err != nil {
		file.Close()
		return nil, err
	}
	return t, nil
}

// seekable replaces a pipe or a compressed file by a plain copy, which has no name and so outlives no crash.
func seekable(ctx context.Context, file *os.File) (*os.File, error) {
	info, err := file.Stat()
	if err == nil && info.IsDir() {
		err = errors.New("it is a folder; pack an OCI layout with `tar -C FOLDER -cf image.tar .`")
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	buffered := bufio.NewReader(interruptible{ctx, file})
	start, _ := buffered.Peek(len(gzipMagic)) // reading on reports the error
	compressed := bytes.Equal(start, gzipMagic)
	if !compressed && info.Mode().IsRegular() {
		return file, nil
	}
	defer file.Close()
	var content io.Reader = buffered
	if compressed {
		if content, err = gzip.NewReader(buffered); err != nil {
			return nil, fmt.Errorf("unpacking it: %w", err)
		}
	}
	plain, err := os.CreateTemp("", "slipway-image-")
	if err != nil {
		return nil, err
	}
	if err = os.Remove(plain.Name()); err == nil {
		_, err = io.Copy(plain, content)
	}
	if err != nil {
		plain.Close()
		return nil, fmt.Errorf("unpacking it into %s: %w", os.TempDir(), err)
	}
	return plain, nil
}

func (t *tarFile) scan(ctx context.Context) error {
	if _, err := t.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	links := map[string]string{}
	for reader := tar.NewReader(t.file); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("it is no whole tar archive, plain or packed with gzip: %w", err)
		}
		switch name := path.Clean(header.Name); header.Typeflag {
		case tar.TypeSymlink:
			links[name] = path.Join(path.Dir(name), header.Linkname)
		case tar.TypeLink:
			links[name] = path.Clean(header.Linkname)
		case tar.TypeReg:
			var m member
			if m.offset, err = t.file.Seek(0, io.SeekCurrent); err == nil {
				m.digest, m.size, err = v1.SHA256(interruptible{ctx, reader})
			}
			if err != nil {
				return fmt.Errorf("reading %q in it: %w", name, err)
			}
			t.byPath[name], t.byDigest[m.digest] = m, m
		}
	}
	// Docker links a layer that an archive has twice.
	for name, target := range links {
		if m, found := t.byPath[target]; found {
			t.byPath[name] = m
		}
	}
	return nil
}

func (t *tarFile) open(m member) io.Reader { return io.NewSectionReader(t.file, m.offset, m.size) }

func (t *tarFile) startsWith(m member, magic []byte) bool {
	start := make([]byte, len(magic))
	_, err := io.ReadFull(t.open(m), start)
	return err == nil && bytes.Equal(start, magic)
}

func (t *tarFile) document(m member) ([]byte, error) {
	if m.size > maxDocumentSize {
		return nil, fmt.Errorf("a manifest or config in it is larger than %d MiB", maxDocumentSize>>20)
	}
	return io.ReadAll(t.open(m))
}

func (t *tarFile) decode(m member, what string, into any) error {
	data, err := t.document(m)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("reading its %s: %w", what, err)
	}
	return nil
}

type interruptible struct {
	ctx context.Context
	io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	return r.Reader.Read(p)
}
