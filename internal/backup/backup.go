// Package backup defines the file that holds a snapshot of etcd, and the places
// where such files are kept.
//
// Within Slipway it may import awsapi, and OpenStack's auth and swift.
package backup

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"
)

// Format is the version of the file that this program writes: gzip around one line
// of JSON, which is the Header, and etcd's snapshot, which ends with its own sha256.
const Format = 1

// Header says what a snapshot is of.
type Header struct {
	Format      int       `json:"format"`
	ClusterID   string    `json:"clusterID"`
	ClusterName string    `json:"clusterName"`
	Created     time.Time `json:"created"`
	// KubernetesVersion is that of the API servers that wrote the data.
	KubernetesVersion string `json:"kubernetesVersion"`
}

// Write writes a backup of what snapshot writes.
func Write(to io.Writer, header Header, snapshot func(io.Writer) error) error {
	compressed, err := gzip.NewWriterLevel(to, gzip.BestSpeed)
	if err != nil {
		return err
	}
	header.Format = Format
	if err := json.NewEncoder(compressed).Encode(header); err != nil {
		return err
	}
	if err := snapshot(compressed); err != nil {
		return err
	}
	return compressed.Close()
}

// ErrDamaged is wrapped when a file is not a whole backup.
var ErrDamaged = errors.New("it is damaged")

// Read checks a whole backup, and copies its snapshot, which is of no use after an error.
func Read(from io.Reader, snapshot io.Writer) (header Header, err error) {
	damaged := func(err error) error {
		if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
			return fmt.Errorf("%w: its end is missing", ErrDamaged)
		}
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	compressed, err := gzip.NewReader(from)
	if err != nil {
		return header, damaged(err)
	}
	content := bufio.NewReaderSize(compressed, 256<<10)
	line, err := content.ReadSlice('\n')
	if err == nil {
		err = json.Unmarshal(line, &header)
	}
	if err != nil {
		return header, damaged(err)
	}
	if header.Format > Format {
		return header, fmt.Errorf("it has format %d, and this Slipway knows %d; use a newer Slipway", header.Format, Format)
	}

	// The last bytes are held back from the hash, since they are the hash.
	hash := sha256.New()
	for {
		chunk, readErr := content.Peek(content.Size())
		if readErr != nil && readErr != io.EOF {
			return header, damaged(readErr)
		}
		data := chunk[:max(0, len(chunk)-sha256.Size)]
		hash.Write(data)
		if readErr == nil {
			chunk = data
		} else if !bytes.Equal(hash.Sum(nil), chunk[len(data):]) {
			return header, damaged(errors.New("the snapshot does not match its sha256"))
		}
		if _, err := snapshot.Write(chunk); err != nil || readErr != nil {
			return header, err
		}
		_, _ = content.Discard(len(chunk)) // it has been peeked
	}
}

// Kind says why a backup was taken.
type Kind string

// The kinds of backups. Only scheduled ones are ever removed unasked.
const (
	Scheduled     Kind = "scheduled"
	Manual        Kind = "manual"
	BeforeUpgrade Kind = "before-upgrade"
	BeforeRemoval Kind = "before-removal"
	BeforeRestore Kind = "before-restore"
)

// ID names a backup. It holds all that a listing shows, so that listing reads no file.
type ID struct {
	Created time.Time
	Kind    Kind
	// Host is the machine that took it.
	Host      string
	ClusterID string
}

const stamp = "20060102T150405Z"

func (id ID) String() string {
	return fmt.Sprintf("%s_%s_%s_%s", id.Created.UTC().Format(stamp), id.Kind, id.Host, id.ClusterID)
}

var idForm = regexp.MustCompile(`^(\d{8}T\d{6}Z)_([a-z-]+)_([a-z0-9.-]+)_([a-z0-9-]+)$`)

// ParseID reports false for a name that is not a backup's.
func ParseID(name string) (ID, bool) {
	parts := idForm.FindStringSubmatch(name)
	if parts == nil {
		return ID{}, false
	}
	created, err := time.Parse(stamp, parts[1])
	return ID{Created: created, Kind: Kind(parts[2]), Host: parts[3], ClusterID: parts[4]}, err == nil
}
