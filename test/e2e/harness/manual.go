//go:build e2e && linux

package harness

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Checkout is the top folder of the project.
var Checkout = filepath.Dir(filepath.Dir(labScript))

// Read returns a file of the project, with some texts replaced. It must have them all.
func Read(t *testing.T, path string, oldAndNew ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(Checkout, path))
	Must(t, err)
	return replace(t, string(content), oldAndNew)
}

func replace(t *testing.T, text string, oldAndNew []string) string {
	t.Helper()
	for i := 0; i < len(oldAndNew); i += 2 {
		Contains(t, text, oldAndNew[i])
	}
	return strings.NewReplacer(oldAndNew...).Replace(text)
}

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// Commands returns the first block of a manual's page that has a text, with the lab's names in place of the page's.
func Commands(t *testing.T, page, having string, oldAndNew ...string) string {
	t.Helper()
	for _, block := range shellBlock.FindAllStringSubmatch(Read(t, page), -1) {
		if strings.Contains(block[1], having) {
			return replace(t, block[1], oldAndNew)
		}
	}
	t.Fatalf("%s has no commands with %q", page, having)
	return ""
}

// Follow runs commands in the operator's home, where the key is ~/.ssh/id_ed25519. All must succeed. It returns their output.
func (s Shell) Follow(t *testing.T, key, commands string) string {
	t.Helper()
	const prelude = `cd; install -D -m 600 "$0" .ssh/id_ed25519; cp "$0.pub" .ssh/id_ed25519.pub; set -x; `
	result := s.Run(t, "bash", "-euo", "pipefail", "-c", prelude+commands, key)
	if os.Getenv("E2E_VERBOSE") == "1" {
		t.Log(result.Output())
	}
	return result.OK(t)
}
