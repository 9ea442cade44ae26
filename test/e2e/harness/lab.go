//go:build e2e && linux

// Package harness runs end-to-end tests in a lab, and drives the real programs as a user would.
package harness

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Patience bounds each wait of a test.
const Patience = 3 * time.Minute

// testLimit is for the longest test, that of chaos.
const testLimit = 110 * time.Minute

// labScript is found from the folder of a suite, where tests start.
var labScript, _ = filepath.Abs("../../../hack/lab")

// Lab is the machines of one test, and an operator's empty home.
type Lab struct {
	Machines []*Machine
	// Key is the path of a private key for root and admin, Image a busybox, and
	// Gateway the address at which the machines reach the test.
	Key, Image, Gateway string
}

// Full reports whether the whole suite is to run, and not just its core.
func Full() bool { return os.Getenv("E2E_FULL") == "1" }

// OnlyInFull leaves a test out of the suite's core.
func OnlyInFull(t *testing.T) {
	t.Helper()
	if !Full() {
		t.Skip("not in the core of the suite; `make e2e` runs it")
	}
}

// NeedRoot skips a test without root, or under CI=true fails it.
func NeedRoot(t *testing.T) {
	t.Helper()
	if os.Geteuid() == 0 {
		return
	}
	if os.Getenv("CI") == "true" {
		t.Fatal("this test needs root")
	}
	t.Skip("this test needs root")
}

// Enter returns the lab that the test runs in. Outside one, it runs the test again in
// a lab with that many machines, and returns nil.
func Enter(t *testing.T, machines int) *Lab {
	t.Helper()
	if os.Getenv("LAB_TEST") != t.Name() {
		runInLab(t, machines)
		return nil
	}
	l := &Lab{Key: os.Getenv("LAB_SSH_KEY"), Image: os.Getenv("LAB_IMAGE"), Gateway: os.Getenv("LAB_GATEWAY")}
	for address := range strings.FieldsSeq(os.Getenv("LAB_HOSTS")) {
		l.Machines = append(l.Machines, &Machine{Address: address})
	}
	NewHome(t)
	return l
}

func runInLab(t *testing.T, machines int) {
	t.Helper()
	NeedRoot(t)
	self, err := os.Executable()
	Must(t, err)
	command := exec.Command(labScript, "hosts", fmt.Sprint(machines), "--", self, "-test.v", "-test.timeout="+testLimit.String(), "-test.run=^"+t.Name()+"$")
	command.Env = append(os.Environ(), "LAB_TEST="+t.Name())
	var output bytes.Buffer
	if command.Stdout = &output; os.Getenv("E2E_VERBOSE") == "1" {
		command.Stdout = io.MultiWriter(&output, os.Stdout)
	}
	command.Stderr = command.Stdout
	if err := command.Run(); err != nil || !strings.Contains(output.String(), "--- PASS: "+t.Name()+" ") {
		t.Fatalf("inside the lab: %v\n%s", err, &output)
	}
	for line := range strings.Lines(output.String()) {
		if strings.Contains(line, "--- ") || strings.Contains(line, "measured:") {
			t.Log(strings.TrimSpace(line))
		}
	}
}

// EnterCloud starts the whole test program again in a cloud's lab, in place of this process.
// It returns nil if the suite is to be left out, for want of root.
func EnterCloud(cloud string) error {
	if os.Geteuid() != 0 {
		if os.Getenv("CI") == "true" {
			return errors.New("these tests need root")
		}
		fmt.Println("skipped: these tests need root")
		return nil
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return syscall.Exec(labScript, append([]string{labScript, cloud, "--", self}, os.Args[1:]...), os.Environ())
}

// operatorVariables would give a test the state, clusters or keys of whoever runs it.
var operatorVariables = []string{"KUBECONFIG", "SLIPWAY_STATE_STORE", "KOPS_STATE_STORE", "KOPS_CLUSTER_NAME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "SSH_AUTH_SOCK"}

// NewHome makes the test an operator who has no state, no kubeconfig and no SSH
// settings, until it ends. It returns that operator's folder.
func NewHome(t *testing.T) string {
	home := t.TempDir()
	t.Setenv("HOME", home)
	for _, name := range operatorVariables {
		t.Setenv(name, "")
	}
	return home
}

// Command runs hack/lab from inside the lab.
func Command(t *testing.T, arguments ...string) {
	t.Helper()
	StartCommand(t, arguments...).Wait().OK(t)
}

// StartCommand is Command without the wait.
func StartCommand(t *testing.T, arguments ...string) *Process {
	t.Helper()
	return Start(t, "", labScript, arguments...)
}

// Must ends the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test unless the values are the same.
func Equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// Contains fails the test unless the text has every part.
func Contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// Lacks fails the test if the text has any of the parts.
func Lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%s", part, text)
		}
	}
}

// Eventually repeats a check until it returns nil.
func Eventually(t *testing.T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s: %v", what, err)
		}
		time.Sleep(300 * time.Millisecond)
	}
}

// Step runs a part of a test that the later parts rest on.
func Step(t *testing.T, name string, part func(*testing.T)) {
	t.Helper()
	if !t.Run(name, part) {
		t.FailNow()
	}
}

// SSHKey makes a key pair in a new folder, and returns the private key's path. The public one has .pub added.
func SSHKey(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "id")
	Run(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path).OK(t)
	return path
}

// WriteFile writes a file into a new folder, and returns its path.
func WriteFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
