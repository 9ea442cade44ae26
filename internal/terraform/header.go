package terraform

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// FileName is the name of the module's one configuration file.
const FileName = "kubernetes.tf"

const (
	firstLine = "# Written by Slipway. Change the cluster's manifest, or use an override file: edits here are lost."
	// format is the version of the header. A later one keeps the line with the ID.
	format = "1"
)

// ErrForeign says that a kubernetes.tf is not the one of the cluster at hand.
var ErrForeign = errors.New("Slipway never overwrites it") //nolint:staticcheck // It starts with a name.

// Header says whose a kubernetes.tf is. It is enough to find the cluster once its state is lost.
type Header struct {
	Cluster, ID, Region, StateStore string
}

type headerLine struct {
	label string
	value *string
}

func (h *Header) lines() []headerLine {
	return []headerLine{{"cluster", &h.Cluster}, {"cluster-id", &h.ID}, {"region", &h.Region}, {"state-store", &h.StateStore}}
}

func (h *Header) text() string {
	var text strings.Builder
	text.WriteString(firstLine + "\n#\n# slipway/format: " + format + "\n")
	for _, line := range h.lines() {
		fmt.Fprintf(&text, "# slipway/%s: %q\n", line.label, *line.value)
	}
	return text.String()
}

// parseHeader reads the comments before the first block, to which a team may have added its own.
func parseHeader(content []byte) (h Header) {
	for text := range strings.Lines(string(content)) {
		if text = strings.TrimSpace(text); text != "" && !strings.HasPrefix(text, "#") {
			break
		}
		for _, line := range h.lines() {
			if quoted, found := strings.CutPrefix(text, "# slipway/"+line.label+": "); found {
				*line.value, _ = strconv.Unquote(quoted)
			}
		}
	}
	return h
}

// ReadHeader returns the header of the kubernetes.tf in a folder. Its error is
// fs.ErrNotExist if there is no such file, and ErrForeign if Slipway did not write it.
func ReadHeader(folder string) (Header, error) {
	h, _, err := read(folder)
	return h, err
}

func read(folder string) (Header, []byte, error) {
	path := filepath.Join(folder, FileName)
	content, err := os.ReadFile(path)
	if err != nil {
		return Header{}, nil, err
	}
	h := parseHeader(content)
	if h.ID == "" {
		return Header{}, nil, fmt.Errorf(`%s lacks this cluster's ID, so %w; build the new cluster beside the old one, with another --out (docs/kops.md, "Moving side by side")`, path, ErrForeign)
	}
	return h, content, nil
}

// Check returns the error with which Write would refuse a folder. The ID of a cluster that has none yet is "".
func Check(folder, clusterID string) error {
	_, err := readOwn(folder, clusterID)
	return err
}

// readOwn returns the cluster's kubernetes.tf, or nothing if the folder has none.
func readOwn(folder, clusterID string) ([]byte, error) {
	h, content, err := read(folder)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case h.ID != clusterID:
		return nil, fmt.Errorf(`%s is of another cluster (%s, with the ID %s, in %s), so %w; use another --out (docs/kops.md, "Moving side by side"), or remove the file if that cluster is gone`,
			filepath.Join(folder, FileName), h.Cluster, h.ID, h.StateStore, ErrForeign)
	}
	return content, nil
}
