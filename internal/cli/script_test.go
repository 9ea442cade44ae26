package cli

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// programs is the folder that holds slipway, and kops as a link to it.
var programs string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) (err error) {
	if programs, err = os.MkdirTemp("", "slipway-cli"); err != nil {
		return err
	}
	defer os.RemoveAll(programs)
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", programs, "../../cmd/slipway").CombinedOutput(); err != nil {
		return fmt.Errorf("building slipway: %w\n%s", err, out)
	}
	if err := os.Symlink("slipway", filepath.Join(programs, "kops")); err != nil {
		return err
	}
	m.Run()
	return nil
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", programs+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("KOPS_STATE_STORE", "file://"+filepath.Join(env.WorkDir, "store"))
			err := errors.Join(forbidHost(env, "PORT1"), forbidHost(env, "PORT2"), forbidHost(env, "AWSPORT"))
			// No script has an AWS to call, so a command that tries gets no further than this.
			for _, name := range []string{"AWS_ENDPOINT_URL", "AWS_EC2_METADATA_SERVICE_ENDPOINT"} {
				env.Setenv(name, "http://127.0.0.1:"+env.Getenv("AWSPORT"))
			}
			env.Setenv("AWS_EC2_METADATA_DISABLED", "true")
			env.Setenv("AWS_ACCESS_KEY_ID", "dummy")
			env.Setenv("AWS_SECRET_ACCESS_KEY", "dummy")
			return err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"snapshot": snapshot},
	})
}

// forbidHost puts the port of a listener into the script's variable and, in place of
// that name, into its files. To connect to it is a failure: commands that log in
// belong to the end-to-end suites.
func forbidHost(env *testscript.Env, name string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	contacted := make(chan bool)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			conn.Close()
		}
		contacted <- err == nil
	}()
	env.Defer(func() {
		if listener.Close(); <-contacted {
			env.T().Fatal("a command contacted the host at " + name)
		}
	})
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	env.Setenv(name, port)
	return filepath.WalkDir(env.WorkDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(path)
		return errors.Join(err, os.WriteFile(path, bytes.ReplaceAll(text, []byte(name), []byte(port)), 0o644))
	})
}

// snapshot FOLDER FILE writes the names and hashes of all that is in a folder.
func snapshot(ts *testscript.TestScript, _ bool, arguments []string) {
	var listing []byte
	ts.Check(filepath.WalkDir(ts.MkAbs(arguments[0]), func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && !entry.IsDir() {
			content, err = os.ReadFile(path)
		}
		listing = fmt.Appendf(listing, "%s %x\n", path, sha256.Sum256(content))
		return err
	}))
	ts.Check(os.WriteFile(ts.MkAbs(arguments[1]), listing, 0o644))
}
