package assets

import (
	"strings"
	"testing"
)

func TestAddressForHosts(t *testing.T) {
	t.Setenv(MirrorVariable, "")
	asset := Asset{Component: Kubelet, Version: "1.34.99", Arch: "amd64", SHA256: strings.Repeat("a", 64)}
	for mirror, want := range map[string]string{
		"":                                  "https://dl.k8s.io/release/v1.34.99/bin/linux/amd64/kubelet",
		"https://files.example.com/k8s/":    "https://files.example.com/k8s/a%20b",
		"https://me:pw@files.example.com":   "",
		"https://files.example.com?token=x": "",
		"http://localhost:8000":             "",
		"http://127.0.0.2":                  "",
		"http://[::1]":                      "",
		"/srv/mirror":                       "",
	} {
		s := NewSource(mirror, nil)
		// So that no server is asked.
		_, _ = s.indexes.get(t.Context(), indexName, func() (*Index, error) { return &Index{Files: []IndexFile{{asset, "a b"}}}, nil })
		if got := s.AddressForHosts(t.Context(), asset); got != want {
			t.Errorf("%q: got %q, want %q", mirror, got, want)
		}
		if got := s.AddressForHosts(t.Context(), OwnAsset(Agent, "amd64")); got != "" {
			t.Errorf("%q does not have the agent, and names %s", mirror, got)
		}
	}
}
