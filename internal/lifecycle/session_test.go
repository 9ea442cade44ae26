package lifecycle

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestCopyOfTheAgentLeavesNoPart(t *testing.T) {
	const agent = "#!/bin/sh\n"
	path := filepath.Join(t.TempDir(), "agent")
	receive := func(content string) *exec.Cmd {
		command := exec.CommandContext(t.Context(), "sh", "-c", receiveAgent, "sh", path, fmt.Sprintf("%x", sha256.Sum256([]byte(agent))))
		command.Stdin = strings.NewReader(content)
		return command
	}
	expectFiles := func(when string, want ...string) {
		t.Helper()
		if got, _ := filepath.Glob(path + "*"); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", when, got, want)
		}
	}

	reader, lost, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer lost.Close()
	if err := reader.Close(); err != nil {
		t.Fatal(err)
	}
	cut := receive(agent[:4])
	cut.Stderr = lost
	if cut.Run() == nil {
		t.Error("half an agent was taken")
	}
	expectFiles("after a lost connection")

	abandoned, inUse := fmt.Sprint(path, ".part", cut.Process.Pid), fmt.Sprint(path, ".part", os.Getpid())
	for _, part := range []string{abandoned, inUse} {
		if err := os.WriteFile(part, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if output, err := receive(agent).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	expectFiles("after a power cut, beside another copy", path, inUse)
}
