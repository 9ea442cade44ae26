package remote

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func startAgent(t *testing.T, keys ...string) {
	t.Helper()
	need(t, "ssh-agent", "ssh-add")
	socket := filepath.Join(t.TempDir(), "a")
	agent := exec.CommandContext(t.Context(), "ssh-agent", "-D", "-a", socket)
	output, err := agent.StdoutPipe()
	must(t, err)
	must(t, agent.Start())
	t.Cleanup(func() { _ = agent.Wait() })
	_, err = bufio.NewReader(output).ReadString('\n') // it prints once it listens
	must(t, err)
	t.Setenv("SSH_AUTH_SOCK", socket)
	run(t, append([]string{"ssh-add"}, keys...)...)
}

// answers is a Prompt that gives each answer in turn, and then the last one.
func answers(asked *atomic.Int32, list ...string) func(string) (string, error) {
	return func(string) (string, error) { return list[min(int(asked.Add(1)), len(list))-1], nil }
}

func TestDefaultIdentitiesOfEachKind(t *testing.T) {
	s := newServer(t)
	host := s.host("root")
	host.SSH.PrivateKeyFile = ""
	for _, c := range [][3]string{{"ed25519", "RFC4716", ""}, {"ecdsa", "PEM", ""}, {"rsa", "RFC4716", "sesame"}, {"ecdsa", "PEM", "sesame"}} {
		t.Run(strings.Join(c[:], " "), func(t *testing.T) {
			folder := newHome(t)
			newKey(t, filepath.Join(folder, "id_ed25519_sk"), "nobody asks for this one")
			key := filepath.Join(folder, "id_"+c[0])
			run(t, "ssh-keygen", "-q", "-b", map[string]string{"rsa": "2048", "ecdsa": "256", "ed25519": "256"}[c[0]], "-t", c[0], "-m", c[1], "-N", c[2], "-f", key)
			s.authorize(key)
			must(t, os.Remove(key+".pub"))
			var asked atomic.Int32
			wantRoot(t, connect(t, newDialer(t, Options{Prompt: answers(&asked, c[2])}), host))
			if int(asked.Load()) != min(len(c[2]), 1) {
				t.Errorf("asked %d times", asked.Load())
			}
			if c[2] != "" {
				wantRefusal(t, newDialer(t, Options{Patience: time.Hour}), host, "locked by a passphrase", "ssh-add "+key)
			}
		})
	}
}

func TestLockedKey(t *testing.T) {
	newHome(t)
	s := newServer(t)
	host := s.host("admin")
	open := s.path("open")
	write(t, open, read(t, s.key))
	run(t, "ssh-keygen", "-p", "-N", "sesame", "-f", s.key)

	wantRefusal(t, newDialer(t, Options{Patience: time.Hour}), host, "kiln-1", "admin@"+s.address(), "locked by a passphrase", "ssh-add "+s.key)
	var asked atomic.Int32
	d := newDialer(t, Options{Prompt: answers(&asked, "wrong")})
	wantRefusal(t, d, host, "the one given is wrong")
	wantRefusal(t, d, host, "the one given is wrong")
	if asked.Swap(0) != passphraseAttempts || s.connections.Load() != 0 {
		t.Errorf("a locked key must be asked for in one round, before any connection")
	}

	d = newDialer(t, Options{Prompt: answers(&asked, "typo", "sesame")})
	connectAll(t, d, host, 5)
	if asked.Load() != 2 {
		t.Errorf("asked %d times for five hosts", asked.Load())
	}

	startAgent(t, open)
	wantRoot(t, connect(t, newDialer(t, Options{}), host))
	host.SSH.PrivateKeyFile += ".pub"
	wantRoot(t, connect(t, newDialer(t, Options{}), host))
}

func TestCrowdedAgent(t *testing.T) {
	folder := newHome(t)
	s := newServer(t, "MaxAuthTries 3")
	var keys []string
	for i := range 7 {
		keys = append(keys, newKey(t, s.path(fmt.Sprint("other", i)), ""))
	}
	startAgent(t, append(keys, s.key)...)
	host := s.host("root")
	wantConnections := func(d *Dialer, want int32) {
		t.Helper()
		wantRoot(t, connect(t, d, host))
		if got := s.connections.Swap(0); got != want {
			t.Errorf("%d connections, want %d", got, want)
		}
	}
	wantConnections(newDialer(t, Options{}), 1)
	host.SSH.PrivateKeyFile = ""
	d := newDialer(t, Options{})
	wantConnections(d, 3)
	wantConnections(d, 1)

	write(t, filepath.Join(folder, "config"), "IdentitiesOnly yes\nIdentityFile "+keys[0]+"\n")
	wantRefusal(t, newDialer(t, Options{}), host, "rejected the key "+keys[0]+";")
}

func TestUserCertificate(t *testing.T) {
	newHome(t)
	s := newServer(t)
	authority := newKey(t, s.path("authority"), "")
	write(t, s.path("home/authorized_keys"), "cert-authority "+read(t, authority+".pub"))
	wantRefusal(t, newDialer(t, Options{}), s.host("admin"), "rejected")
	run(t, "ssh-keygen", "-s", authority, "-I", "test", "-n", "admin", s.key+".pub")
	wantRoot(t, connect(t, newDialer(t, Options{}), s.host("admin")))
}

func TestPasswords(t *testing.T) {
	for _, method := range []string{"PasswordAuthentication yes", "KbdInteractiveAuthentication yes"} {
		t.Run(method, func(t *testing.T) {
			newHome(t)
			s := newServer(t, method)
			host := s.host("admin")
			host.SSH.PrivateKeyFile = ""
			wantRefusal(t, newDialer(t, Options{Patience: time.Hour}), host, "nothing to log in with", "--private-key")
			host.SSH.Password = "wrong"
			wantRefusal(t, newDialer(t, Options{Patience: time.Hour}), host, "rejected the password")
			host.SSH.Password = password
			wantRoot(t, connect(t, newDialer(t, Options{}), host))
		})
	}
}

func TestSecondFactor(t *testing.T) {
	newHome(t)
	s := newServer(t, "KbdInteractiveAuthentication yes", "AuthenticationMethods publickey,keyboard-interactive")
	host := s.host("admin")
	wantRefusal(t, newDialer(t, Options{Patience: time.Hour}), host, "also wants keyboard-interactive")
	wantRoot(t, connect(t, newDialer(t, Options{Prompt: answers(new(atomic.Int32), password)}), host))
	host.SSH.Password = password
	wantRoot(t, connect(t, newDialer(t, Options{}), host))
}

func TestUnusableKeyFiles(t *testing.T) {
	newHome(t)
	s := newServer(t)
	write(t, s.path("junk"), "not a key")
	for file, want := range map[string]string{"missing": "no such file", "junk": "not a private key", "key.pub": "is a public key"} {
		host := s.host("root")
		host.SSH.PrivateKeyFile = s.path(file)
		wantRefusal(t, newDialer(t, Options{Patience: time.Hour}), host, s.path(file), want)
	}
}

func TestRejectedKeyIsTriedOnlyAFewTimes(t *testing.T) {
	newHome(t)
	t.Setenv("SSH_AUTH_SOCK", filepath.Join(t.TempDir(), "gone"))
	s := newServer(t)
	host := s.host("admin")
	host.SSH.PrivateKeyFile = newKey(t, s.path("other"), "")
	keys := NewHostKeys(nil, nil)
	wantRefusal(t, newDialer(t, Options{HostKeys: keys, Patience: 2 * time.Second}), host,
		"kiln-1", "admin@"+s.address(), "rejected the key "+s.path("other"), "ssh-agent cannot be used")
	if n := s.connections.Load(); n > 4 || len(keys.Pinned()) > 0 {
		t.Errorf("%d logins, pins %v", n, keys.Pinned())
	}

	// As cloud-init does, the server learns the key after sshd has started.
	d := newDialer(t, Options{Patience: 16 * time.Second, Retrying: func(string, error) { s.authorize(s.path("other")) }})
	wantRoot(t, connect(t, d, host))
}

func TestOwnMachinesIgnoreTheOperatorsSetup(t *testing.T) {
	folder := newHome(t)
	s := newServer(t)
	write(t, filepath.Join(folder, "config"), "User locked\nProxyCommand false\n")
	write(t, filepath.Join(folder, "known_hosts"), "* "+read(t, s.key+".pub"))
	write(t, filepath.Join(folder, "id_ed25519"), read(t, s.key))
	startAgent(t, s.key)
	var dials sync.Map
	options := Options{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		dials.Store(address, true)
		return (&net.Dialer{}).DialContext(ctx, network, s.address())
	}}
	host := s.host("")
	host.SSH.PrivateKeyFile = ""
	wantRefusal(t, newDialer(t, options), host, "nothing to log in with")
	options.Key = read(t, s.key)
	wantRoot(t, connect(t, newDialer(t, options), host))
	if _, ok := dials.Load(s.address()); !ok {
		t.Error("Dial was not used")
	}
}

func TestHostThatDiesDuringTheLoginIsTriedAgain(t *testing.T) {
	newHome(t)
	s := newServer(t)
	// Whichever of the client's writes is the last to arrive, the second connection gets in.
	for last, cut := 1, true; cut; last++ {
		cut = false
		d := newDialer(t, Options{Patience: time.Minute, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			if err != nil || cut {
				return conn, err
			}
			return &dyingConn{Conn: conn, writesLeft: last}, nil
		}, Retrying: func(_ string, err error) {
			cut = true
			wantError(t, err, "hung up")
		}})
		connect(t, d, s.host("root"))
	}
}

// dyingConn loses its peer in place of one write.
type dyingConn struct {
	net.Conn
	writesLeft int
}

func (c *dyingConn) Write(p []byte) (int, error) {
	if c.writesLeft--; c.writesLeft == 0 {
		return len(p), c.Conn.(*net.TCPConn).CloseWrite()
	}
	return c.Conn.Write(p)
}
