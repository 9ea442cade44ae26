package simhosts

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"

	"github.com/slipway/slipway/internal/assets"
)

// ServeMirror serves, on an address and until the context ends, a mirror that has the agent on PATH and
// one line of text for each other file of the mirror in SLIPWAY_ASSETS. It returns the URL.
func ServeMirror(ctx context.Context, address string) (string, error) {
	var index assets.Index
	content, err := os.ReadFile(os.Getenv(assets.MirrorVariable) + "/index.json")
	if err == nil {
		err = json.Unmarshal(content, &index)
	}
	if err != nil {
		return "", err
	}
	files := map[string][]byte{}
	for i, file := range index.Files {
		files[file.Path] = []byte(file.Path)
		index.Files[i].Arch, index.Files[i].SHA256 = "amd64", fmt.Sprintf("%x", sha256.Sum256(files[file.Path]))
	}
	agent, err := readAgent(ctx, files)
	if err != nil {
		return "", err
	}
	index.Custom, index.Files = true, append(index.Files, agent)
	if files["index.json"], err = json.Marshal(index); err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp4", address+":0")
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if content, found := files[r.URL.Path[1:]]; !found {
			http.NotFound(w, r)
		} else if r.Method != http.MethodHead {
			_, _ = w.Write(content) // The reader checks the hash.
		}
	})}
	context.AfterFunc(ctx, func() { server.Close() })
	go func() { _ = server.Serve(listener) }() // It ends with the context.
	return "http://" + listener.Addr().String(), nil
}

func readAgent(ctx context.Context, files map[string][]byte) (agent assets.IndexFile, err error) {
	command := exec.CommandContext(ctx, assets.Agent, "version")
	version, err := command.Output()
	if err != nil {
		return agent, err
	}
	files[assets.Agent], err = os.ReadFile(command.Path)
	return assets.IndexFile{Path: assets.Agent, Asset: assets.Asset{
		Component: assets.Agent, Version: strings.TrimSpace(string(version)), Arch: "amd64", SHA256: fmt.Sprintf("%x", sha256.Sum256(files[assets.Agent])),
	}}, err
}
