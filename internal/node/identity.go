//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/wait"
)

// lockPatience lets the session of a command that was just killed come to its end.
const lockPatience = 3 * time.Second

// showHolder tells the next command, which looks for the first words, whether the lock is worth
// waiting for. A command that was cut off from the machine may have ended long before its session does.
func (s *session) showHolder(gone bool) {
	holder := s.holder.Load()
	if holder == nil {
		return
	}
	text := *holder + "\n"
	if gone {
		text = "the last step of a command that has ended or is cut off, that of " + text
	}
	_ = os.WriteFile(nodeapi.LockPath, []byte(text), 0o600) // otherwise the next command waits less long
}

// takeLock uses the kernel's lock, which no crash can leave behind.
func (s *session) takeLock(ctx context.Context, holder string) (nodeapi.Identity, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	if err := os.MkdirAll(nodeapi.RunDir, 0o755); err != nil {
		return nodeapi.Identity{}, err
	}
	file, err := os.OpenFile(nodeapi.LockPath, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nodeapi.Identity{}, err
	}
	err = wait.Until(ctx, wait.Condition{What: "the machine's lock", Limit: lockPatience, Check: func(context.Context) error {
		return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	}})
	if errors.Is(err, unix.EWOULDBLOCK) {
		other, _ := os.ReadFile(nodeapi.LockPath) // without the name, the refusal still stands
		err = &nodeapi.Error{Busy: true, Message: "it is locked by " + strings.TrimSpace(string(other))}
	}
	if err == nil {
		err = file.Truncate(0)
	}
	if err == nil {
		_, err = file.WriteString(holder + "\n")
	}
	if err != nil {
		file.Close()
		return nodeapi.Identity{}, err
	}
	s.lock = file
	s.holder.Store(&holder)
	return readIdentity()
}

func readIdentity() (nodeapi.Identity, error) {
	var identity nodeapi.Identity
	if err := system.ReadJSON(nodeapi.IdentityPath, &identity); !errors.Is(err, fs.ErrNotExist) {
		return identity, err
	}
	return identity, nil
}

func claim(_ context.Context, claim nodeapi.Claim) (struct{}, error) {
	current, err := readIdentity()
	switch {
	case err != nil:
		return struct{}{}, err
	case current.ClusterID != "" && current.ClusterID != claim.Identity.ClusterID:
		return struct{}{}, fmt.Errorf("it belongs to cluster %s (%s)", current.ClusterName, current.ClusterID)
	}
	if err := os.MkdirAll(nodeapi.DataDir, 0o700); err != nil {
		return struct{}{}, err
	}
	if claim.StateCopy != nil {
		err = system.UpdateFile(nodeapi.StateCopyPath, claim.StateCopy, 0o600)
	}
	if err == nil && claim.Issuer != nil {
		err = system.WriteJSON(nodeapi.IssuerPath, claim.Issuer)
	}
	if err == nil {
		err = system.WriteJSON(nodeapi.IdentityPath, claim.Identity)
	}
	if err == nil && claim.StateCopy == nil {
		err = errors.Join(system.Remove(nodeapi.StateCopyPath), system.Remove(nodeapi.IssuerPath))
	}
	return struct{}{}, err
}
