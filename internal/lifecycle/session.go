package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/problem"
)

func (h *host) openSession(ctx context.Context, agentPath string) problem.List {
	if h.agent != nil && h.agentPath == agentPath {
		return nil
	}
	h.closeSession()
	stream, err := h.conn.Stream(ctx, agentPath, "session")
	if err != nil {
		return h.fault("slipway-node", err, "")
	}
	h.agent, h.agentPath = nodeapi.NewClient(stream), agentPath
	return nil
}

// agentAsset returns this program's agent for a host's architecture, as the host stores it.
func (r *run) agentAsset(ctx context.Context, h *host) (asset nodeapi.Asset, file string, err error) {
	found, file, err := r.source.Agent(ctx, h.machine.Traits.Arch)
	return nodeconfig.OnNode(found), file, err
}

// receiveAgent gives the agent its name only once it is whole and on disk. A lost connection
// arrives as a signal, on which sh skips its EXIT trap; a power cut leaves a part to the next copy.
const receiveAgent = `set -e
umask 022
mkdir -p "${1%/*}"
for part in "$1".part*; do kill -0 "${part##*.part}" 2>/dev/null || rm -f "$part"; done
trap 'rm -f "$1.part$$"' EXIT
trap 'exit 1' HUP INT PIPE TERM
cat >"$1.part$$"
echo "$2  $1.part$$" | sha256sum --check --status || { echo "it was damaged on the way" >&2; exit 1; }
chmod 755 "$1.part$$"
sync "$1.part$$"
mv -f "$1.part$$" "$1"
"$1" version >/dev/null`

// installAgent makes sure that the host's session is served by this program's agent.
func (r *run) installAgent(ctx context.Context, h *host) problem.List {
	asset, file, err := r.agentAsset(ctx, h)
	if err != nil {
		return h.fault(assets.Agent, err, "")
	}
	path := asset.Program(assets.Agent)
	if !slices.Contains(h.facts.Agents, path) {
		r.Display.Host(h.Name, "copying the agent")
		content, err := os.Open(file)
		if err != nil {
			return h.fault(assets.Agent, err, "")
		}
		defer content.Close()
		if _, err := h.conn.Run(ctx, content, "sh", "-c", receiveAgent, "sh", path, asset.SHA256); err != nil {
			return h.fault(assets.Agent, fmt.Errorf("copying it to %s: %w", path, err),
				"check that /opt is writable, has room and is not mounted noexec, then run the same command again")
		}
		h.facts.Agents = append(h.facts.Agents, path)
	}
	return h.openSession(ctx, path)
}

// lockHosts takes the hosts' locks, which keep out operators who use another state
// store. The control plane's go first and in order, so that of two commands one gets all.
func (r *run) lockHosts(ctx context.Context, hosts []*host) error {
	for _, h := range filter(hosts, (*host).isControlPlane) {
		if found := r.lockHost(ctx, h); found != nil {
			return failed(ctx, "locking the hosts", found)
		}
	}
	return failed(ctx, "locking the hosts", survey(filter(hosts, not((*host).isControlPlane)), func(h *host) problem.List {
		return r.lockHost(ctx, h)
	}))
}

const afterLockHolder = "wait for that command to end, or stop it; its lock ends with it"

func (r *run) lockHost(ctx context.Context, h *host) problem.List {
	if h.locked {
		return nil
	}
	identity, err := h.agent.Lock(ctx, r.holder)
	if err != nil {
		return h.fault("lock", err, afterLockHolder)
	}
	if identity != h.claimed {
		return h.fault("lock", errors.New("another command changed the host a moment ago"), "run this command again")
	}
	h.locked = true
	return nil
}
