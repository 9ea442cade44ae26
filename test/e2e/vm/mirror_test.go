//go:build e2e && linux

package vm

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// useSmallMirror leaves out the largest image, which no test here runs, and every node would load.
func useSmallMirror(t *testing.T) {
	t.Helper()
	whole, small := os.Getenv("SLIPWAY_ASSETS"), t.TempDir()
	h.Run(t, "cp", "--recursive", "--symbolic-link", whole+"/.", small).OK(t)
	path := filepath.Join(small, "index.json")
	text, err := os.ReadFile(path)
	h.Must(t, err)
	var index map[string]any
	h.Must(t, json.Unmarshal(text, &index))
	index["files"] = slices.DeleteFunc(index["files"].([]any), func(file any) bool {
		return file.(map[string]any)["component"] == "metrics-server"
	})
	text, err = json.Marshal(index)
	h.Must(t, err)
	// The link leads to the file that all runs share.
	h.Must(t, os.Remove(path))
	h.Must(t, os.WriteFile(path, text, 0o644))
	t.Setenv("SLIPWAY_ASSETS", small)
}
