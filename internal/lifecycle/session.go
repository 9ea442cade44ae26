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

func (h *host) openSession(ctx context.Context, program string) problem.List {
	if h.agent != nil && h.agentPath == program {
		return nil
	}
	h.closeSession()
	stream, err := h.conn.Stream(ctx, program, "session")
	if err != nil {
		return h.fault("slipway-node", err, "")
	}
	h.agent, h.agentPath = nodeapi.NewClient(stream), program
	return nil
}

func agentPath(agent assets.Asset) string { return nodeconfig.OnNode(agent).Program(assets.Agent) }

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

// downloadAgent is receiveAgent for a host that takes the agent from the mirror.
const downloadAgent = `curl -fsSLg --connect-timeout 3 --speed-limit 1024 --speed-time 20 --max-time "$5" --url "$3" | head -c "$4" | {
` + receiveAgent + `
}`

// installAgent makes sure that the host's session is served by this program's agent.
func (r *run) installAgent(ctx context.Context, h *host) problem.List {
	asset, file, err := r.source.Agent(ctx, h.machine.Traits.Arch)
	if err != nil {
		return h.fault(assets.Agent, err, "")
	}
	path := agentPath(asset)
	if !slices.Contains(h.facts.Agents, path) {
		r.Display.Host(h.Name, "copying the agent")
		if err := r.copyAgent(ctx, h, asset, file, path); err != nil {
			return h.fault(assets.Agent, fmt.Errorf("copying it to %s: %w", path, err),
				"check that /opt is writable, has room and is not mounted noexec, then run the same command again")
		}
		h.facts.Agents = append(h.facts.Agents, path)
	}
	return h.openSession(ctx, path)
}

func (r *run) copyAgent(ctx context.Context, h *host, asset assets.Asset, file, path string) error {
	content, err := os.Open(file)
	if err != nil {
		return err
	}
	defer content.Close()
	info, err := content.Stat()
	if err != nil {
		return err
	}
	if address := r.addressForHosts(ctx, asset); address != "" {
		size, seconds := fmt.Sprint(info.Size()), fmt.Sprint(nodeapi.DownloadLimit(info.Size()).Seconds())
		if _, err = h.conn.Run(ctx, nil, "sh", "-c", downloadAgent, "sh", path, asset.SHA256, address, size, seconds); err == nil {
			return nil
		}
		r.Display.Detail("%s cannot download the agent, and gets it from here: %v", h.Name, err)
	}
	_, err = h.conn.Run(ctx, content, "sh", "-c", receiveAgent, "sh", path, asset.SHA256)
	return err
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
