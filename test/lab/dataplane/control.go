//go:build linux

package dataplane

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/slipway/slipway/internal/cloud/local/engine"
)

const (
	maxMessage = 128 << 10
	// streams counts standard input, output and error.
	streams = 3
)

// request has an action or a command, and comes with the sender's standard streams.
type request struct {
	Machine string
	Action  engine.PowerAction
	Command []string
}

type reply struct {
	Status int
	Error  string
}

func controlAddress(dir string) *net.UnixAddr {
	return &net.UnixAddr{Net: "unixpacket", Name: filepath.Join(dir, "control")}
}

// Power acts on a machine behind its cloud's back, and does not wait for a boot.
// The machine is given by its ID, an alias, its host name or a private address.
func Power(ctx context.Context, labDir string, action engine.PowerAction, machine string) error {
	_, err := call(ctx, labDir, request{Machine: machine, Action: action})
	return err
}

// Exec runs a command as root in a machine, with this process's standard streams, and returns its exit status.
func Exec(ctx context.Context, labDir, machine string, command []string) (status int, err error) {
	if len(command) == 0 {
		return 0, errors.New("there is no command to run")
	}
	return call(ctx, labDir, request{Machine: machine, Command: command})
}

func call(ctx context.Context, labDir string, question request) (int, error) {
	address := controlAddress(planeDir(labDir))
	conn, err := net.DialUnix(address.Net, nil, address)
	if err != nil {
		return 0, fmt.Errorf("this lab runs no cloud machines: %w", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	data, err := json.Marshal(question)
	if err != nil {
		return 0, err
	}
	if _, _, err := conn.WriteMsgUnix(data, unix.UnixRights(0, 1, 2), nil); err != nil {
		return 0, err
	}
	var answer reply
	// A read must take the whole packet.
	if err := json.NewDecoder(bufio.NewReaderSize(conn, maxMessage)).Decode(&answer); err != nil {
		return 0, fmt.Errorf("waiting for the lab's data plane: %w", errors.Join(ctx.Err(), err))
	}
	if answer.Error != "" {
		return 0, errors.New(answer.Error)
	}
	return answer.Status, nil
}

func (p *Plane) serve() error {
	address := controlAddress(p.dir)
	if err := os.Remove(address.Name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	listener, err := net.ListenUnix(address.Net, address)
	if err != nil {
		return err
	}
	go func() {
		for {
			conn, err := listener.AcceptUnix()
			if err != nil {
				time.Sleep(acceptPause)
				continue
			}
			go func() {
				defer conn.Close()
				var answer reply
				var err error
				if answer.Status, err = p.answer(conn); err != nil {
					answer.Error = err.Error()
				}
				_ = json.NewEncoder(conn).Encode(answer) // the caller may have been interrupted
			}()
		}
	}()
	return nil
}

func (p *Plane) answer(conn *net.UnixConn) (status int, err error) {
	question, files, err := receive(conn)
	for _, file := range files {
		defer file.Close()
	}
	if err != nil {
		return 0, err
	}
	m, err := p.find(question.Machine)
	if err != nil {
		return 0, err
	}
	if len(question.Command) == 0 {
		return 0, m.guest.Power(question.Action)
	}
	m.mutex.Lock()
	off, environment := m.running == nil, m.spec.Environment
	m.mutex.Unlock()
	if off {
		return 0, fmt.Errorf("machine %s is off", question.Machine)
	}

	ctx, hungUp := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		hungUp()
	}()
	if len(environment) > 0 {
		question.Command = slices.Concat([]string{"env"}, environment, question.Command)
	}
	command := m.guest.Command(ctx, question.Command...)
	command.Stdin, command.Stdout, command.Stderr = files[0], files[1], files[2]
	// runc passes this signal on to the command.
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	if err := command.Run(); command.ProcessState == nil || !command.ProcessState.Exited() {
		return 0, err
	}
	return command.ProcessState.ExitCode(), nil
}

func receive(conn *net.UnixConn) (question request, files []*os.File, err error) {
	data, control := make([]byte, maxMessage), make([]byte, unix.CmsgSpace(4*streams))
	size, controlSize, _, _, err := conn.ReadMsgUnix(data, control)
	if err != nil {
		return question, nil, err
	}
	if attached, _ := unix.ParseSocketControlMessage(control[:controlSize]); len(attached) == 1 {
		descriptors, _ := unix.ParseUnixRights(&attached[0]) // a failure gives none
		for _, descriptor := range descriptors {
			files = append(files, os.NewFile(uintptr(descriptor), "stream"))
		}
	}
	if len(files) != streams {
		return question, files, errors.New("the standard streams did not arrive")
	}
	err = json.Unmarshal(data[:size], &question)
	return question, files, err
}

func (p *Plane) find(word string) (*machine, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	var found []*machine
	for _, m := range p.machines {
		words := append([]string{m.spec.ID, m.spec.Hostname}, m.spec.Aliases...)
		for _, port := range m.spec.Ports {
			for _, address := range port.Addresses {
				words = append(words, address.Addr().String())
			}
		}
		if slices.Contains(words, word) {
			found = append(found, m)
		}
	}
	switch len(found) {
	case 0:
		return nil, fmt.Errorf("no machine has the ID, name or address %q", word)
	case 1:
		return found[0], nil
	}
	return nil, fmt.Errorf("%d machines have the name or address %q; give the server's ID or floating IP", len(found), word)
}
