package engine

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	// supervisorName is argv[0] of a supervisor.
	supervisorName = "slipway-machines"
	untilEOF       = "--until-eof"
	lockFD         = 3
	socketFD       = 4
	acceptPause    = 100 * time.Millisecond
)

// supervisor is PID 1 of a site's PID and mount namespaces. It stays in the
// host's network namespace, and reaches the site's through a descriptor.
type supervisor struct {
	site    Site
	cgroups cgroups
	bridge  *bridge
	names   nameServer

	mutex     sync.Mutex
	layout    Layout
	guests    map[int]*guest
	egress    *egress
	published *net.TCPListener
}

// Supervise returns at once, unless this process was started as a supervisor.
// A program that uses this package calls it before anything else.
func Supervise() {
	if len(os.Args) < 2 || os.Args[0] != supervisorName || os.Getpid() != 1 {
		return
	}
	if slices.Contains(os.Args[2:], untilEOF) {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(0)
		}()
	}
	s := &supervisor{site: Site{Dir: os.Args[1]}, guests: map[int]*guest{}}
	fmt.Fprintln(os.Stderr, s.run())
	os.Exit(1)
}

func (s *supervisor) run() error {
	unix.CloseOnExec(lockFD)
	unix.Umask(0o022)
	if err := s.setUp(); err != nil {
		return err
	}
	socket := os.NewFile(socketFD, "control")
	listener, err := net.FileListener(socket)
	if err != nil {
		return err
	}
	socket.Close()
	for {
		conn, err := listener.Accept()
		if err != nil {
			slog.Error("accepting a request", "cause", err)
			time.Sleep(acceptPause)
			continue
		}
		go s.serve(conn.(*net.UnixConn))
	}
}

// OwnMounts keeps the mounts of a new mount namespace from reaching the host,
// and gives it the /proc of its PID namespace.
func OwnMounts() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("detaching from the host's mounts: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mounting /proc: %w", err)
	}
	return nil
}

// occupy prepares the first process of new PID and mount namespaces to run the site's machines.
func (s Site) occupy() (cgroups, error) {
	if err := s.Join(); err != nil {
		return cgroups{}, err
	}
	groups, err := s.cgroups()
	if err != nil {
		return cgroups{}, err
	}
	if err := OwnMounts(); err != nil {
		return cgroups{}, err
	}
	if err := groups.narrowHybrid(); err != nil {
		return cgroups{}, err
	}
	// What is kept here ends with this process, so it is never stale.
	if err := os.MkdirAll(s.path("run"), 0o700); err != nil {
		return cgroups{}, err
	}
	if err := unix.Mount("tmpfs", s.path("run"), "tmpfs", 0, "mode=700"); err != nil {
		return cgroups{}, fmt.Errorf("mounting a tmpfs: %w", err)
	}
	return groups, nil
}

func (s *supervisor) setUp() (err error) {
	if s.cgroups, err = s.site.occupy(); err != nil {
		return err
	}
	if err := s.readLayout(); err != nil {
		return err
	}
	if s.bridge, err = newBridge(s.layout); err != nil {
		return err
	}
	return s.names.serve(s.bridge, s.layout.Gateway())
}

func (s *supervisor) serve(conn *net.UnixConn) {
	defer conn.Close()
	var question request
	if _, err := receive(conn, &question); err != nil {
		return
	}
	answer, err := s.answer(question)
	if err != nil {
		answer = reply{Error: err.Error()}
	}
	_ = send(conn, answer, answer.network) // the command may have been interrupted
}

func (s *supervisor) answer(question request) (reply, error) {
	if question.Format == controlFormat {
		switch question.Operation {
		case opStatus:
			return reply{Status: s.status()}, nil
		case opReload:
			return reply{}, s.reload()
		case opPower:
			return reply{}, s.power(question.Action, question.Machine)
		case opName:
			return reply{}, s.names.add(question.Name, question.Address)
		case opNetwork:
			return reply{network: s.bridge.namespace}, nil
		}
	}
	return reply{}, fmt.Errorf("another version of Slipway started these machines; end the process %q and try again", supervisorName+" "+s.site.Dir)
}

func (s *supervisor) status() Status {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	status := Status{Egress: s.egress.running()}
	for _, m := range s.layout.Machines {
		if g := s.guests[m.Number]; g != nil && g.on.Load() {
			status.Running = append(status.Running, m.Number)
		}
	}
	return status
}

func (s *supervisor) readLayout() error {
	layout, found, err := s.site.Layout()
	if err != nil {
		return err
	}
	if !found {
		return fmt.Errorf("%s holds no layout", s.site.Dir)
	}
	s.layout = layout
	return nil
}

func (s *supervisor) reload() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if err := s.readLayout(); err != nil {
		return err
	}
	s.names.follow(s.layout)
	s.cgroups.weigh(len(s.layout.Machines) + 1)
	if err := writeFirmware(s.site.path("run", "firmware"), s.layout.AuthorizedKey); err != nil {
		return err
	}
	for _, m := range s.layout.Machines {
		if s.guests[m.Number] == nil {
			s.guests[m.Number] = s.newGuest(m)
		}
	}
	return errors.Join(s.switchEgress(), s.publish())
}

func (s *supervisor) newGuest(m Machine) *guest {
	name, disk, address, gateway := m.Hostname(), s.site.disk(m), s.layout.Address(m), s.layout.Gateway()
	if s.layout.DriveGiB > 0 {
		disk.drive = &drive{mountPoint: disk.path("drive"), bytes: s.layout.DriveGiB << 30}
	}
	return &guest{
		name: name, site: s.site, disk: disk, cgroups: s.cgroups,
		furnish: func(root string) error { return disk.furnishForSite(root, address, gateway) },
		plug:    func(pid int) error { return s.bridge.plug(name, pid, address, gateway) },
		unplug:  func() error { return s.bridge.unplug(name) },
	}
}

func (s *supervisor) switchEgress() (err error) {
	switch {
	case s.layout.Egress && !s.egress.running():
		if s.egress, err = startEgress(s.bridge, s.layout); err != nil {
			return fmt.Errorf("%w; %s", err, logTail(s.site.path("supervisor.log")))
		}
	case !s.layout.Egress && s.egress != nil:
		s.egress.stop()
		s.egress = nil
		return InNetwork(s.bridge.namespace, func() error { return netlink.RouteDel(egressRoute(s.layout)) })
	}
	return nil
}

func (s *supervisor) power(action PowerAction, number int) error {
	s.mutex.Lock()
	g, root := s.guests[number], s.layout.Root
	s.mutex.Unlock()
	switch {
	case g != nil:
		return g.power(action, root)
	case action == powerRelease:
		return nil // a command recorded the machine, and was killed before it said so
	}
	return errors.New("there is no such machine")
}
