package lifecycle

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"unicode"

	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/spec/source"
)

// takeRegistryPasswords keeps those of the spec's logins with the cluster's keys, and forgets the others.
func (r *run) takeRegistryPasswords(cluster spec.ClusterSpec) error {
	var passwords map[string]string
	for i, login := range cluster.Containerd.RegistryLogins {
		password, err := registryPassword(login, r.entry.Keys.RegistryPasswords[login.Host()])
		if err != nil {
			return fmt.Errorf("spec.containerd.registryLogins[%d], for %s: %w", i, login.Registry, err)
		}
		if passwords == nil {
			passwords = map[string]string{}
		}
		passwords[login.Host()] = password
	}
	r.entry.Keys.RegistryPasswords = passwords
	return nil
}

func registryPassword(login spec.RegistryLogin, stored string) (password string, err error) {
	_, absent := os.Stat(login.PasswordFile)
	switch {
	case login.Password != "":
		password = login.Password
	case errors.Is(absent, fs.ErrNotExist) && stored != "":
		return stored, nil
	case login.PasswordFile == "":
		return "", errors.New("no password is stored yet; name a file that holds it in passwordFile")
	default:
		if password, err = source.ReadFile(login.PasswordFile); err != nil {
			return "", fmt.Errorf("%w; passwordFile must name a file that holds the password", err)
		}
	}
	// A key in JSON, as some registries take, has several lines.
	password = strings.TrimRight(strings.ReplaceAll(password, "\r\n", "\n"), "\n")
	if password == "" || strings.ContainsFunc(password, func(c rune) bool { return unicode.IsControl(c) && c != '\n' && c != '\t' }) {
		return "", errors.New("the password is empty, or is not text; correct it")
	}
	return password, nil
}
