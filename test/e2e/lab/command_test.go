//go:build e2e && linux

package lab

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/slipway/slipway/test/e2e/harness"
)

func TestCommand(t *testing.T) {
	harness.NeedRoot(t)
	dir := t.TempDir()
	command := exec.Command(labScript, "hosts", "0", "--", "sh", "-c",
		`cat; pwd; echo "hosts=$LAB_HOSTS proxy=$https_proxy$HTTP_PROXY $1"; test -s "$SLIPWAY_ASSETS/index.json" && kubectl version --client >/dev/null && exit 7`,
		"sh", "two  $words")
	command.Dir, command.Stdin = dir, strings.NewReader("input\n")
	// Set for the run alone, after the lab's own downloads are cached.
	harness.Command(t, "hosts", "0", "--", "true")
	command.Env = append(command.Environ(), "https_proxy=http://proxy.invalid", "HTTP_PROXY=http://proxy.invalid")
	output, _ := command.Output()
	harness.Equal(t, "output", string(output), "input\n"+dir+"\nhosts= proxy= two  $words\n")
	harness.Equal(t, "exit status", command.ProcessState.ExitCode(), 7)

	for _, test := range []struct {
		args, message string
		status        int
	}{
		{"hosts 0 -- no-such-program", "no-such-program", 127},
		{"hosts 1000 -- true", "want 0 to 240", 1},
		{"hosts two -- true", "want 0 to 240", 1},
		{"hosts 1 true", "usage:", 1},
		{"gce -- true", "usage", 1},
		{"power off 10.77.0.11", "only inside", 1},
	} {
		command := exec.Command(labScript, strings.Fields(test.args)...)
		output, _ := command.CombinedOutput()
		harness.Equal(t, test.args, command.ProcessState.ExitCode(), test.status)
		harness.Contains(t, string(output), test.message)
	}
}

// runningLab is a lab of one machine whose CMD waits for its input to end.
type runningLab struct {
	command *exec.Cmd
	input   io.Closer
	dir     string
	cgroups []string
	// processes holds the /proc folder of each process, opened so that a reused ID does not count.
	processes []*os.Root
}

func startLab(t *testing.T) *runningLab {
	t.Helper()
	l := &runningLab{command: exec.Command(labScript, "hosts", "1", "--", "sh", "-c",
		`trap 'exit 42' TERM; setsid sleep 1000 >/dev/null & echo "$LAB_DIR"; cat`)}
	l.command.Stderr = os.Stderr
	input, err := l.command.StdinPipe()
	harness.Must(t, err)
	output, err := l.command.StdoutPipe()
	harness.Must(t, err)
	harness.Must(t, l.command.Start())
	t.Cleanup(func() { input.Close() })
	line, err := bufio.NewReader(output).ReadString('\n')
	harness.Must(t, err)
	l.input, l.dir = input, strings.TrimSpace(line)

	record, err := os.ReadFile(filepath.Join(l.dir, "site/cgroups.json"))
	harness.Must(t, err)
	var recorded struct{ Dirs []string }
	harness.Must(t, json.Unmarshal(record, &recorded))
	l.cgroups = recorded.Dirs
	name := filepath.Base(l.cgroups[0])

	// A process that is just starting may not have moved in every hierarchy yet.
	harness.Eventually(t, "every process of the lab is in its cgroup in every hierarchy", func() error {
		files, err := filepath.Glob("/proc/[0-9]*/cgroup")
		harness.Must(t, err)
		for _, file := range files {
			text, _ := os.ReadFile(file)
			if count := strings.Count(string(text), name); count > 0 && count != len(l.cgroups) {
				return fmt.Errorf("%s has:\n%s", file, text)
			} else if count > 0 {
				if process, err := os.OpenRoot(filepath.Dir(file)); err == nil {
					t.Cleanup(func() { process.Close() })
					l.processes = append(l.processes, process)
				}
			}
		}
		return nil
	})
	if len(l.processes) < 5 {
		t.Fatalf("found %d processes in the lab; want its supervisor, CMD and the machine's", len(l.processes))
	}
	return l
}

func (l *runningLab) wait() int {
	_ = l.command.Wait() // the status is what counts
	return l.command.ProcessState.ExitCode()
}

func (l *runningLab) alive() (count int) {
	for _, process := range l.processes {
		if stat, err := process.ReadFile("stat"); err == nil && !strings.Contains(string(stat), ") Z ") {
			count++
		}
	}
	return count
}

func (l *runningLab) leftovers(t *testing.T) (found []string) {
	t.Helper()
	if count := l.alive(); count > 0 {
		found = append(found, fmt.Sprint(count, " processes"))
	}
	for _, path := range append([]string{l.dir}, l.cgroups...) {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			found = append(found, path)
		}
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	harness.Must(t, err)
	if strings.Contains(string(mounts), l.dir) {
		found = append(found, "mounts")
	}
	return found
}

// The labs run side by side, so each ending also shows that it leaves the others alone.
func TestNothingIsLeft(t *testing.T) {
	harness.NeedRoot(t)
	finished, interrupted, terminated, killed := startLab(t), startLab(t), startLab(t), startLab(t)

	harness.Must(t, killed.command.Process.Kill())
	harness.Eventually(t, "the killed lab's processes have ended", func() error { return unless(killed.alive() == 0, killed.alive()) })
	killed.wait()
	harness.Command(t, "hosts", "0", "--", "true")
	harness.Eventually(t, "the killed lab is cleaned up", func() error {
		left := killed.leftovers(t)
		return unless(len(left) == 0, left)
	})

	harness.Must(t, interrupted.command.Process.Signal(syscall.SIGINT))
	harness.Equal(t, "status after SIGINT", interrupted.wait(), 130)
	harness.Must(t, terminated.command.Process.Signal(syscall.SIGTERM))
	harness.Equal(t, "status from CMD's handler of SIGTERM", terminated.wait(), 42)
	harness.Must(t, finished.input.Close())
	harness.Equal(t, "status", finished.wait(), 0)
	for _, l := range []*runningLab{finished, interrupted, terminated} {
		harness.Equal(t, "leftovers", strings.Join(l.leftovers(t), ", "), "")
	}
}
