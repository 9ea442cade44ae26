//go:build e2e && linux

package harness

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/slipway/slipway/internal/assets"
)

// MirrorIndex reads the index of a mirror's folder.
func MirrorIndex(t *testing.T, folder string) (index assets.Index) {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(folder, "index.json"))
	Must(t, err)
	Must(t, json.Unmarshal(content, &index))
	return index
}
