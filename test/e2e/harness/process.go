//go:build e2e && linux

package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

// Result is how a program ended.
type Result struct {
	Command, Stdout, Stderr string
	Status                  int
}

// Output returns all that the program said.
func (r Result) Output() string { return r.Stderr + r.Stdout }

// Err returns nil for success, and else all that the program said.
func (r Result) Err() error {
	if r.Status == 0 {
		return nil
	}
	return fmt.Errorf("%s: exit status %d\n%s", r.Command, r.Status, r.Output())
}

// OK ends the test unless the program succeeded. It returns the trimmed standard output.
func (r Result) OK(t *testing.T) string {
	t.Helper()
	Must(t, r.Err())
	return strings.TrimSpace(r.Stdout)
}

// Fails ends the test unless the program exited with 1, and checks that it said every part.
func (r Result) Fails(t *testing.T, parts ...string) Result {
	t.Helper()
	if r.Status != 1 {
		t.Fatalf("%s: exit status %d, want 1\n%s", r.Command, r.Status, r.Output())
	}
	Contains(t, r.Output(), parts...)
	return r
}

// Process is a running program.
type Process struct {
	command        *exec.Cmd
	stdout, stderr lockedBuffer
	ended          chan struct{}
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// Start starts a program with the given input. It is killed when the test ends.
func Start(t *testing.T, input, program string, arguments ...string) *Process {
	t.Helper()
	return Shell{}.Start(t, input, program, arguments...)
}

// Start starts a program with the given input. It is killed when the test ends.
func (s Shell) Start(t *testing.T, input, program string, arguments ...string) *Process {
	t.Helper()
	return s.startFor(t, 5*Patience, input, program, arguments...)
}

func (s Shell) startFor(t *testing.T, limit time.Duration, input, program string, arguments ...string) *Process {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	t.Cleanup(cancel)
	p := &Process{command: exec.CommandContext(ctx, s.find(program), arguments...), ended: make(chan struct{})}
	p.command.Env = s.Env
	p.command.Stdin, p.command.Stdout, p.command.Stderr = strings.NewReader(input), &p.stdout, &p.stderr
	p.command.WaitDelay = time.Second
	Must(t, p.command.Start())
	go func() {
		_ = p.command.Wait() // ProcessState has the outcome
		close(p.ended)
	}()
	return p
}

// Wait returns when the program has ended.
func (p *Process) Wait() Result {
	<-p.ended
	return Result{Command: p.command.String(), Stdout: p.stdout.String(), Stderr: p.stderr.String(), Status: p.command.ProcessState.ExitCode()}
}

// Await returns as soon as the program has shown a text in its progress.
func (p *Process) Await(t *testing.T, text string) {
	t.Helper()
	for !strings.Contains(p.stderr.String(), text) {
		select {
		case <-p.ended:
			if !strings.Contains(p.stderr.String(), text) {
				t.Fatalf("%s ended without saying %q:\n%s", p.command, text, p.Wait().Output())
			}
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Progresses returns true once the program has shown so many more lines of progress, or false when it has ended.
func (p *Process) Progresses(lines int) bool {
	for enough := strings.Count(p.stderr.String(), "\n") + lines; !p.EndsWithin(5 * time.Millisecond); {
		if strings.Count(p.stderr.String(), "\n") >= enough {
			return true
		}
	}
	return false
}

// EndsWithin returns true as soon as the program has ended, or false after that time.
func (p *Process) EndsWithin(limit time.Duration) bool {
	select {
	case <-p.ended:
		return true
	case <-time.After(limit):
		return false
	}
}

// Progress returns what the program has written to standard error so far.
func (p *Process) Progress() string { return p.stderr.String() }

// Signal sends a signal, unless the program has ended.
func (p *Process) Signal(t *testing.T, signal os.Signal) *Process {
	t.Helper()
	if err := p.command.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		Must(t, err)
	}
	return p
}

// PID returns the program's process ID.
func (p *Process) PID() int { return p.command.Process.Pid }

// Run runs a program to its end.
func Run(t *testing.T, program string, arguments ...string) Result {
	t.Helper()
	return Shell{}.Run(t, program, arguments...)
}

// Slipway runs the command line.
func Slipway(t *testing.T, arguments ...string) Result {
	t.Helper()
	return Shell{}.Slipway(t, arguments...)
}

// Kubectl runs kubectl on the current context.
func Kubectl(t *testing.T, arguments ...string) Result {
	t.Helper()
	return Shell{}.Kubectl(t, arguments...)
}
