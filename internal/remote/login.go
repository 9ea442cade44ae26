package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

// ciphers prefers AES-GCM, which processors do in hardware.
var ciphers = []string{
	ssh.CipherAES128GCM, ssh.CipherAES256GCM, ssh.CipherChaCha20Poly1305,
	ssh.CipherAES128CTR, ssh.CipherAES192CTR, ssh.CipherAES256CTR,
}

var errExhausted = errors.New("nothing is left to log in with")

// rejected is a login that the server refused.
type rejected struct{ error }

// login offers credentials to a server, over several connections if it must.
type login struct {
	*credentials
	dialer *Dialer
	target *target

	tried        []credential
	allowed      []string
	sentPassword bool
	askedUser    bool
}

// logIn makes one attempt with everything that there is to log in with.
func (d *Dialer) logIn(ctx context.Context, t *target, patienceEnds time.Time) (*link, error) {
	credentials, err := d.credentialsFor(ctx, t)
	if err != nil {
		return nil, permanent{err}
	}
	l := &login{credentials: credentials, dialer: d, target: t}
	for {
		before := len(l.list)
		connected, err := l.connect(ctx, patienceEnds)
		if err == nil || ctx.Err() != nil || errors.Is(err, errHandshakeTimeout) {
			return connected, err
		}
		crowded := strings.Contains(strings.ToLower(err.Error()), "too many authentication")
		switch {
		case crowded && len(l.list) > 0 && len(l.list) < before:
			// MaxAuthTries counts per connection, so the other keys get a new one.
		case !crowded && !errors.Is(err, errExhausted):
			return nil, err
		case l.wanted != nil && !l.sentPassword:
			// Asking between connections keeps the server from timing out on the user.
			if err := d.keys.unlock(ctx, l.wanted); err != nil {
				return nil, permanent{err}
			}
			return d.logIn(ctx, t, patienceEnds)
		default:
			return nil, l.refusal()
		}
	}
}

func (l *login) connect(ctx context.Context, patienceEnds time.Time) (*link, error) {
	d, t := l.dialer, l.target
	verifier, err := d.newVerifier(t)
	if err != nil {
		return nil, permanent{err}
	}
	conn, release, err := d.open(ctx, t, patienceEnds)
	if err != nil {
		return nil, err
	}
	defer release()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timeout := time.AfterFunc(d.limits.handshake, func() { cancel(errHandshakeTimeout) })
	defer timeout.Stop()
	watched := &watchedConn{Conn: conn}
	connected, err := handshake(ctx, watched, t, &ssh.ClientConfig{
		Config:            ssh.Config{Ciphers: ciphers},
		User:              t.user,
		HostKeyCallback:   verifier.check,
		HostKeyAlgorithms: verifier.algorithms(),
		AuthCallback: func(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
			// Package ssh takes a lost connection for a refusal. A password is still not sent twice.
			if watched.lost.Load() && !l.sentPassword && !l.askedUser {
				return nil, io.EOF
			}
			return l.next(ctx, state, timeout)
		},
	})
	if err != nil {
		return nil, err
	}
	if err := d.options.HostKeys.record(verifier.seen); err != nil {
		connected.close(err)
		return nil, permanent{err}
	}
	if n := len(l.tried); n > 0 && l.tried[n-1].signer != nil {
		d.keys.remember(l.tried[n-1].signer.PublicKey())
	}
	d.watch(connected)
	return connected, nil
}

// watchedConn notes when its connection fails.
type watchedConn struct {
	net.Conn
	lost atomic.Bool
}

func (c *watchedConn) Read(p []byte) (int, error)  { return c.note(c.Conn.Read(p)) }
func (c *watchedConn) Write(p []byte) (int, error) { return c.note(c.Conn.Write(p)) }

func (c *watchedConn) note(n int, err error) (int, error) {
	if err != nil {
		c.lost.Store(true)
	}
	return n, err
}

// next picks the first credential that the server's present state admits.
func (l *login) next(ctx context.Context, state *ssh.ClientAuthContext, timeout *time.Timer) (ssh.AuthMethod, error) {
	l.allowed = state.AllowedMethods
	allows := func(method string) bool { return slices.Contains(l.allowed, method) }
	interactive := ssh.KeyboardInteractive(func(_, _ string, questions []string, _ []bool) ([]string, error) {
		return l.answer(ctx, questions, timeout)
	})
	for i, c := range l.list {
		var method ssh.AuthMethod
		switch {
		case c.signer != nil && allows("publickey"):
			method = ssh.PublicKeys(c.signer)
		case c.signer == nil && allows("password"):
			method, l.sentPassword = ssh.Password(l.target.password), true
		case c.signer == nil && allows("keyboard-interactive"):
			method = interactive
		default:
			continue
		}
		l.list, l.tried = slices.Delete(l.list, i, i+1), append(l.tried, c)
		return method, nil
	}
	secondFactor := len(state.PartialSuccessMethods) > 0 && allows("keyboard-interactive")
	if secondFactor && l.dialer.keys.prompt != nil && !l.askedUser {
		l.askedUser = true
		return interactive, nil
	}
	if len(state.PartialSuccessMethods) > 0 && !l.sentPassword && !l.askedUser && l.wanted == nil {
		return nil, permanent{fmt.Errorf("the server took the key but also wants %s; give the host a password, or run in a terminal if it asks for a code", strings.Join(l.allowed, " or "))}
	}
	return nil, errExhausted
}

// answer gives the password once, and passes any other question to the user.
func (l *login) answer(ctx context.Context, questions []string, timeout *time.Timer) ([]string, error) {
	keys := &l.dialer.keys
	answers := make([]string, len(questions))
	for i, question := range questions {
		// Without a terminal, a question in any language can only get the password.
		if l.target.password != "" && !l.sentPassword && (keys.prompt == nil || strings.Contains(strings.ToLower(question), "password")) {
			answers[i], l.sentPassword = l.target.password, true
			continue
		}
		if keys.prompt == nil {
			return nil, errExhausted
		}
		l.askedUser = true
		timeout.Stop()
		err := keys.converse(ctx, func() (err error) {
			answers[i], err = keys.prompt(fmt.Sprintf("%s asks: %s ", l.target, printable(question)))
			return err
		})
		timeout.Reset(l.dialer.limits.handshake)
		if err != nil {
			return nil, err
		}
	}
	return answers, nil
}

func (l *login) refusal() error {
	var labels []string
	for _, c := range l.tried {
		if !slices.Contains(labels, c.label) {
			labels = append(labels, c.label)
		}
	}
	notes := ""
	if len(l.notes) > 0 {
		notes = " (" + strings.Join(l.notes, "; ") + ")"
	}
	switch {
	case l.sentPassword || l.askedUser:
		// Trying it again could lock the account.
		return permanent{fmt.Errorf("the server rejected the password or code%s; check it and the user", notes)}
	case l.target.serverID != "":
		return rejected{errors.New("the server rejected the cluster's key, as it does until cloud-init has made that user")}
	case len(labels) == 0:
		return permanent{fmt.Errorf("there is nothing to log in with that the server takes (%s)%s; give a key with --private-key, load one with ssh-add, or give the host a password",
			printable(strings.Join(l.allowed, ", ")), notes)}
	}
	return rejected{fmt.Errorf("the server rejected %s%s; check the user (-u), the key (--private-key) and that user's authorized_keys", strings.Join(labels, ", "), notes)}
}
