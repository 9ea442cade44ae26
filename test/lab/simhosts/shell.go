package simhosts

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

var (
	octal     = regexp.MustCompile(`\\[0-7]{3}`)
	readyMark = regexp.MustCompile(`slipway-\w+-ready`)
	// quoted is one word in the single quotes of a POSIX shell.
	quoted = regexp.MustCompile(`'[^']*'(?:\\''[^']*')*`)
)

// readCommand takes apart the line with which the command line runs a program as root.
func readCommand(line string) (ready string, argv []string) {
	line = octal.ReplaceAllStringFunc(strings.TrimSuffix(strings.Replace(line, "'", "", 1), "'"), func(escape string) string {
		value, _ := strconv.ParseUint(escape[1:], 8, 8) // The pattern admits digits only.
		return string([]byte{byte(value)})
	})
	for _, word := range quoted.FindAllString(line, -1) {
		argv = append(argv, strings.ReplaceAll(word[1:len(word)-1], `'\''`, "'"))
	}
	return readyMark.FindString(line), argv[min(1, len(argv)):]
}

func (h *host) serveChannel(channel ssh.Channel, requests <-chan *ssh.Request) {
	defer channel.Close()
	var command struct{ Line string }
	if request := <-requests; request == nil || request.Type != "exec" || ssh.Unmarshal(request.Payload, &command) != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	ready, argv := readCommand(command.Line)
	fmt.Fprintln(channel.Stderr(), ready)
	fmt.Fprintln(channel, ready)
	var exit struct{ Status uint32 }
	if err := h.run(channel, argv); err != nil {
		fmt.Fprintln(channel.Stderr(), err)
		exit.Status = 1
	}
	_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(exit)) // The operator may have gone.
}

func (h *host) run(channel io.ReadWriteCloser, argv []string) error {
	if len(argv) == 2 && argv[1] == "session" {
		return h.serveSession(channel)
	}
	if _, err := io.Copy(io.Discard, channel); err != nil {
		return err
	}
	switch start := strings.Join(argv[:min(2, len(argv))], " "); {
	case start == "sh -s":
		return h.printFacts(channel)
	case start == "bash -s":
		for _, target := range argv[2:] {
			fmt.Fprintln(channel, target, h.address, "Connection refused")
		}
		return nil
	case start == "sh -c" && len(argv) > 5:
		return h.takeAgent(argv[4], argv[6:])
	}
	return fmt.Errorf("a simulated host cannot run %q", argv)
}

// takeAgent gets the mirror's address and the file's size, unless the agent came as input.
func (h *host) takeAgent(path string, source []string) error {
	if len(source) > 0 {
		if err := h.download(source[0]); err != nil {
			return err
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.agent = path
	return nil
}

// download asks for a file's header only, so that the mirror's work is not on the operator's clock.
func (h *host) download(address string) error {
	response, err := http.Head(address)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %s", response.Status)
	}
	h.fleet.count(func() { h.fleet.load.Downloads++ })
	return nil
}

const facts = `
@@ time
%d
@@ os-release
ID=debian
VERSION_ID=12
@@ arch
x86_64
@@ glibc
glibc 2.36
@@ instance
%s
@@ status
MemTotal: 8000000 kB
CapBnd: 000001ffffffffff
@@ disks
Filesystem 1024-blocks Used Available Capacity Mounted on
/dev/vda1 20000000 2000000 18000000 10%% /
/dev/vda1 20000000 2000000 18000000 10%% /
@@ addresses
2: eth0    inet %[3]s/16 scope global eth0
@@ routes
default via 10.88.0.1 dev eth0
@@ /etc/resolv.conf
nameserver 10.88.0.1
@@ programs
apt-get
nft
iptables
modprobe
ip
ss
@@ flags
systemd
%s
@@ identity
%s
@@ agents
%s
@@ end
`

func (h *host) printFacts(to io.Writer) (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var identity []byte
	if h.identity.ClusterID != "" {
		if identity, err = json.Marshal(h.identity); err != nil {
			return err
		}
	}
	flag := ""
	if h.runsEtcd() {
		flag = "etcd-data"
	}
	_, err = fmt.Fprintf(to, facts, time.Now().Unix(), h.name, h.address, flag, identity, h.agent)
	return err
}
