package backup

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

// snapshotOf returns some bytes as etcd sends them: followed by their hash.
func snapshotOf(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	sum := sha256.Sum256(data)
	return append(data, sum[:]...)
}

func writer(snapshot []byte) func(io.Writer) error {
	return func(to io.Writer) error {
		return Write(to, Header{ClusterID: "c1", Created: noon}, func(to io.Writer) error {
			_, err := to.Write(snapshot)
			return err
		})
	}
}

func file(t *testing.T, snapshot []byte) []byte {
	var out bytes.Buffer
	if err := writer(snapshot)(&out); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestSnapshotsOfEverySizeComeBack(t *testing.T) {
	const buffer = 256 << 10
	for _, size := range []int{0, 1, buffer - 33, buffer - 32, buffer - 31, buffer, 3*buffer + 5} {
		var got bytes.Buffer
		header, err := Read(bytes.NewReader(file(t, snapshotOf(size))), &got)
		if err != nil || header != (Header{Format: Format, ClusterID: "c1", Created: noon}) || !bytes.Equal(got.Bytes(), snapshotOf(size)) {
			t.Errorf("size %d: %d bytes, %+v, %v", size, got.Len(), header, err)
		}
	}
}

func TestDamageIsFound(t *testing.T) {
	whole := file(t, snapshotOf(600))
	damaged := map[string][]byte{"a snapshot that was cut before it was wrapped": file(t, snapshotOf(600)[:500]), "no snapshot": file(t, nil)}
	for n := range whole {
		damaged["cut at "+strconv.Itoa(n)] = whole[:n]
	}
	for _, at := range []int{20, len(whole) / 2, len(whole) - 6} {
		flipped := slices.Clone(whole)
		flipped[at] ^= 1
		damaged["flipped at "+strconv.Itoa(at)] = flipped
	}
	for name, content := range damaged {
		if _, err := Read(bytes.NewReader(content), io.Discard); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	_, _ = compressed.Write([]byte(`{"format": 2}` + "\n"))
	_ = compressed.Close()
	if _, err := Read(&out, io.Discard); err == nil || !strings.Contains(err.Error(), "newer Slipway") {
		t.Error(err)
	}
}

func TestIDs(t *testing.T) {
	id := ID{Created: noon, Kind: BeforeUpgrade, Host: "cp-1.example", ClusterID: "0a1b"}
	const text = "20300102T120000Z_before-upgrade_cp-1.example_0a1b"
	if parsed, ok := ParseID(text); id.String() != text || !ok || parsed != id {
		t.Errorf("%s, %+v", id, parsed)
	}
	for _, name := range []string{"", "notes.txt", "../" + text, text + "/x", "20301302T120000Z_manual_a_b"} {
		if _, ok := ParseID(name); ok {
			t.Errorf("%q passes for an ID", name)
		}
	}
}

func TestFolderNamesOnlyWholeBackups(t *testing.T) {
	folder := Folder(t.TempDir())
	if err := folder.Create(ID{noon, Manual, "a", "c1"}, writer([]byte("no hash"))); !errors.Is(err, ErrDamaged) {
		t.Error(err)
	}
	if left, _ := os.ReadDir(string(folder)); len(left) > 0 {
		t.Errorf("left: %v", left)
	}
}

func TestExpireTakesOnlyOwnOldScheduledBackups(t *testing.T) {
	folder := Folder(t.TempDir())
	ago := func(hours int) time.Time { return noon.Add(-time.Duration(hours) * time.Hour) }
	kept := []ID{{ago(9), Manual, "a", "c1"}, {ago(9), Scheduled, "a", "c2"}, {ago(9), Scheduled, "b", "c1"}, {ago(5), Scheduled, "a", "c1"}}
	for _, id := range append([]ID{{ago(8), Scheduled, "a", "c1"}, {ago(7), Scheduled, "a", "c1"}}, kept...) {
		if err := folder.Create(id, writer(snapshotOf(1))); err != nil {
			t.Fatal(err)
		}
	}
	if err := Expire(t.Context(), folder, "c1", "a", time.Hour, noon); err != nil {
		t.Fatal(err)
	}
	items, err := folder.List(t.Context())
	if err != nil || !slices.EqualFunc(items, kept, func(item Item, id ID) bool { return item.ID == id }) {
		t.Errorf("%v, %v", items, err)
	}
}

func TestPlaces(t *testing.T) {
	for location, want := range map[string]string{
		"s3://plain/a/b/": "https://plain.s3.eu-west-1.amazonaws.com/a/b/",
		"s3://with.dots":  "https://s3.eu-west-1.amazonaws.com/with.dots/",
	} {
		place, err := OpenPlace(location, Credential{Region: "eu-west-1"})
		bucket, ok := place.(*Bucket)
		if !ok {
			t.Fatalf("%s: %+v, %v", location, place, err)
		}
		if opened, err := bucket.open(t.Context()); err != nil || opened.URL(bucket.prefix) != want {
			t.Errorf("%s: %+v, %v", location, opened, err)
		}
	}
	for _, location := range []string{"gs://bucket", "swift://", "file://relative", "s3://", "/plain/path"} {
		if _, err := OpenPlace(location, Credential{}); err == nil {
			t.Errorf("%s was taken", location)
		}
	}
}
