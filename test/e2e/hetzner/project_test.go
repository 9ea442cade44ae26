//go:build e2e && linux

package hetzner

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	h "github.com/slipway/slipway/test/e2e/harness"
	"github.com/slipway/slipway/test/lab/hetznerfake"
)

// send makes a request that must succeed, as someone else in the project. The reply may be nil.
func send(t *testing.T, method, url string, body, reply any) {
	t.Helper()
	var content []byte
	if body != nil {
		var err error
		content, err = json.Marshal(body)
		h.Must(t, err)
	}
	request, err := http.NewRequest(method, url, bytes.NewReader(content))
	h.Must(t, err)
	request.Header.Set("Authorization", "Bearer "+hetznerfake.SecondToken)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	h.Must(t, err)
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		t.Fatalf("%s %s: %s", method, url, response.Status)
	}
	if reply != nil {
		h.Must(t, json.NewDecoder(response.Body).Decode(reply))
	}
}

func control(path string) string { return os.Getenv("LAB_HETZNER_CONTROL") + path }

func behave(t *testing.T, options hetznerfake.Options) {
	t.Helper()
	send(t, http.MethodPut, control("/options"), options, nil)
}

// inventory has a line for each thing in the project: its kind, its name and all its fields.
type inventory []string

func takeInventory(t *testing.T) (lines inventory) {
	t.Helper()
	send(t, http.MethodGet, control("/inventory"), nil, &lines)
	return lines
}

func (i inventory) sameAs(t *testing.T, earlier inventory) {
	t.Helper()
	if difference := cmp.Diff(earlier, i); difference != "" {
		t.Errorf("the project has changed:\n%s", difference)
	}
}

// kinds counts the things that were not there earlier.
func (i inventory) kinds(earlier inventory) map[string]int {
	counts := map[string]int{}
	for _, line := range i {
		if !slices.Contains(earlier, line) {
			counts[strings.Fields(line)[0]]++
		}
	}
	return counts
}

// requests returns every request so far, each as METHOD service status path.
func requests(t *testing.T) []string {
	t.Helper()
	log, err := os.ReadFile(os.Getenv("LAB_API_LOG"))
	h.Must(t, err)
	return slices.Collect(strings.Lines(string(log)))
}

func writesAmong(requests []string) []string {
	return slices.DeleteFunc(slices.Clone(requests), func(line string) bool { return strings.HasPrefix(line, http.MethodGet) })
}
