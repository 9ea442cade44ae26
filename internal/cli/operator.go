package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/internal/lifecycle"
	"github.com/slipway/slipway/internal/progress"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/spec/source"
	"github.com/slipway/slipway/internal/state"
)

// loginFlags say how to log in to SSH hosts, in Ansible's spelling.
type loginFlags struct {
	user, privateKey            string
	become, askBecome, askLogin bool
	acceptHostKeys              []string
}

// addLoginFlags is for every command that logs in to hosts.
func (a *app) addLoginFlags(command *cobra.Command) {
	flags := command.Flags()
	if flags.Lookup("user") == nil {
		flags.StringVarP(&a.login.user, "user", "u", "", "the SSH user")
		flags.StringVar(&a.login.user, "ssh-user", "", "the same; the only long form where the command has a --user of its own")
	} else {
		// There --user is kOps's name for a kubeconfig user.
		flags.StringVarP(&a.login.user, "ssh-user", "u", "", "the SSH user")
	}
	flags.StringVar(&a.login.privateKey, "private-key", "", "the SSH private key `file`")
	flags.BoolVarP(&a.login.become, "become", "b", false, "use sudo, as is the default for any user but root")
	flags.BoolVarP(&a.login.askBecome, "ask-become-pass", "K", false, "ask for the sudo password")
	flags.BoolVarP(&a.login.askLogin, "ask-pass", "k", false, "ask for the SSH password")
	flags.StringSliceVar(&a.login.acceptHostKeys, "accept-host-key", nil, "trust the new SSH key of a `host` that was reinstalled")
}

// ssh returns the flags as a spec has them. The key's path must hold from any folder.
func (f loginFlags) ssh() (login spec.SSH, err error) {
	login = spec.SSH{User: f.user, PrivateKeyFile: f.privateKey}
	if f.become {
		login.Become = new(true)
	}
	if f.privateKey != "" {
		login.PrivateKeyFile, err = source.AbsolutePath(f.privateKey, "")
	}
	return login, err
}

// operator opens the store and the display.
func (a *app) operator(ctx context.Context) (lifecycle.Operator, error) {
	store, err := state.Open(a.state)
	if err != nil {
		return lifecycle.Operator{}, err
	}
	o := lifecycle.Operator{Store: store, Display: a.progress(), AcceptHostKeys: a.login.acceptHostKeys}
	if a.hasTerminal() {
		o.Prompt = func(question string) (string, error) { return a.askSecret(ctx, question) }
		o.Confirm = func(question string) (bool, error) { return a.confirm(ctx, question) }
	}
	if o.Login, err = a.login.ssh(); err != nil {
		return o, err
	}
	switch {
	case o.Prompt != nil:
	case a.login.askLogin:
		return o, errors.New("-k asks for the SSH password, and there is no terminal; set ansible_password in the inventory, or use a key")
	case a.login.askBecome:
		return o, errors.New("-K asks for the sudo password, and there is no terminal; set ansible_become_password in the inventory, or allow sudo without a password")
	}
	if a.login.askLogin {
		o.Login.Password, err = o.Prompt("SSH password: ")
	}
	if a.login.askBecome && err == nil {
		o.Login.BecomePassword, err = o.Prompt("sudo password: ")
	}
	return o, err
}

func (a *app) progress() *progress.Display {
	if a.display == nil {
		a.display = progress.New(a.stderr, a.verbosity > 0)
	}
	return a.display
}

// pause clears the live progress, so that a result can be printed.
func (a *app) pause() {
	if a.display != nil {
		a.display.Pause()
	}
}

// withTimeout bounds a whole command. Zero leaves each wait to its own deadline.
func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout <= 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the --timeout of %s has passed", timeout))
}

const timeoutUsage = "give up after this long; each wait also has a deadline of its own"

// addTimeouts gives --timeout to each of a verb's commands that logs in to hosts, unless it has its own.
func addTimeouts(verb *cobra.Command) {
	for _, command := range verb.Commands() {
		if run := command.RunE; command.Flags().Lookup("ask-pass") != nil && command.Flags().Lookup("timeout") == nil {
			timeout := command.Flags().Duration("timeout", 0, timeoutUsage)
			command.RunE = func(command *cobra.Command, arguments []string) error {
				ctx, cancel := withTimeout(command.Context(), *timeout)
				defer cancel()
				command.SetContext(ctx)
				return run(command, arguments)
			}
		}
	}
}
