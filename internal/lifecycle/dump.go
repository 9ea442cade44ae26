package lifecycle

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/version"
)

// DumpOptions say what goes into a support bundle.
type DumpOptions struct {
	Name string
	// Dir must be empty, or not exist.
	Dir string
	// MaxHosts bounds the hosts that are read, the control plane first, and HostTimeout the time for each.
	MaxHosts    int
	HostTimeout time.Duration
}

// hostReports are what a bundle has of each host. Files that the user wrote, such as
// hooks, may hold anything, and are left out; so is every file that holds a key.
var hostReports = map[string]string{
	"system.txt": `cat /etc/os-release; uname -a; date -u; uptime; free -m; timeout 5 df -h -x overlay -x tmpfs; timedatectl; systemctl --failed --no-pager
ls -l /opt/slipway/assets /etc/slipway /etc/slipway/pki /var/lib/slipway/backups; /opt/slipway/bin/ctr images list -q`,
	"network.txt": `ip address; ip rule; ip route show table all; ip neighbour; ss -lntup; cat /etc/resolv.conf /etc/cni/net.d/*slipway*; nft list ruleset`,
	"config.txt": `cd /etc/systemd/system; tail -n +1 etcd.service kube*.service slipway-node.service slipway-balancer.service
cd /etc/slipway; tail -n +1 agent.json balancer.json kubelet.json kube-proxy.json`,
	"kernel.log": `journalctl --dmesg --no-pager --lines=1000`,
}

var dumpedUnits = append([]string{"etcd", "containerd", "slipway-containerd", "slipway-node", "slipway-balancer", "slipway-firewall", "slipway-wireguard", "slipway-vlan"}, kubernetesUnits...)

// dumpedObjects are lists from the API. Secrets and ConfigMaps are never read.
var dumpedObjects = map[string]string{
	"nodes": kubeapi.Nodes, "system-pods": systemPods, "system-events": "/api/v1/namespaces/kube-system/events",
	"warning-events": "/api/v1/events?fieldSelector=type%3DWarning&limit=1000", "disruption-budgets": "/apis/policy/v1/poddisruptionbudgets",
}

// Dump writes a folder that shows the state of a cluster, without its secrets. It returns
// what it could not read, which the folder says too.
func (o Operator) Dump(ctx context.Context, options DumpOptions) (missing problem.List, err error) {
	if entries, err := os.ReadDir(options.Dir); len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s exists, and is no empty folder; name another with --dir", options.Dir)
	}
	ctx, r, err := o.openRunning(ctx, options.Name, "", (*host).wasStarted, (*run).lookAtCloud)
	if err != nil {
		return nil, err
	}
	defer r.close()
	redact := r.redactor()
	write := func(name string, content []byte) error {
		path := filepath.Join(options.Dir, name)
		return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, redact(content), 0o600))
	}
	writeJSON := func(name string, value any) error {
		var tree any
		convert(value, &tree)
		content, err := json.MarshalIndent(dropPrivate(tree), "", "  ")
		return errors.Join(err, write(name, append(content, '\n')))
	}

	r.Display.Step("Reading the cluster")
	validation, _ := r.validate(ctx, false)
	r.explain(ctx, validation.Failures)
	certificates, _ := r.listCertificates(ctx) // the validation has its problems
	if err := errors.Join(writeJSON("validation.json", validation), writeJSON("state.json", r.entry), writeJSON("certificates.json", certificates)); err != nil {
		return nil, err
	}
	missing = r.withAPI(func(ctx context.Context, api *kubeapi.Client) (_ problem.List, err error) {
		for name, path := range dumpedObjects {
			var list any
			err = errors.Join(err, api.Get(ctx, path, &list), writeJSON(filepath.Join("kubernetes", name+".json"), list))
		}
		return nil, err
	})(ctx)

	if r.onFleet() {
		missing = append(missing, r.dumpFleet(ctx, options.MaxHosts, writeJSON)...)
	}
	hosts := append(r.where((*host).wasStarted, (*host).isCore), r.where((*host).wasStarted, not((*host).isCore))...)
	missing = append(missing, survey(hosts[:min(len(hosts), options.MaxHosts)], func(h *host) problem.List {
		if !h.isUp() || h.facts.Identity.ClusterID != r.entry.ID {
			return problem.List{*h.down}
		}
		found := dumpHost(ctx, h, options.HostTimeout, write)
		r.hostDone(h, found)
		return found
	})...)
	about := object{"format": 1, "slipway": version.String(), "created": time.Now().UTC(), "missing": missing}
	return missing, errors.Join(context.Cause(ctx), writeJSON("bundle.json", about))
}

// dumpFleet writes the groups, and what the instances say of themselves. Slipway has no login there.
func (r *run) dumpFleet(ctx context.Context, most int, writeJSON func(string, any) error) problem.List {
	view, err := r.viewFleet(ctx, false)
	if err != nil {
		return problem.List{{Component: "AWS", Cause: err.Error()}}
	}
	ids := idsOf(append(view.where(func(i instance) bool { return i.isCore() }), view.where(func(i instance) bool { return !i.isCore() })...))
	reports, err := r.fleetReports(ctx, ids[:min(len(ids), most)])
	for id, report := range reports {
		err = errors.Join(err, writeJSON(filepath.Join("hosts", id, "report.json"), report))
	}
	if err = errors.Join(err, writeJSON("groups.json", view.groups)); err != nil {
		return problem.List{{Component: "AWS", Cause: err.Error()}}
	}
	return nil
}

func dumpHost(ctx context.Context, h *host, limit time.Duration, write func(string, []byte) error) problem.List {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("gave up after %s", limit))
	defer cancel()
	scripts := maps.Clone(hostReports)
	for _, unit := range dumpedUnits {
		scripts[unit+".log"] = "journalctl --quiet --no-pager --lines=5000 --output=short-iso --unit=" + unit
	}
	for name, script := range scripts {
		output, err := h.conn.Run(ctx, nil, "sh", "-c", "exec 2>&1; "+script+"; true")
		if err == nil && len(output) > 0 {
			err = write(filepath.Join("hosts", h.Name, name), output)
		}
		if err != nil {
			return h.fault(name, err, "")
		}
	}
	return nil
}

// privateFields may hold anything that a user wrote.
var privateFields = map[string]bool{
	"content": true, "manifest": true, "env": true, "environment": true, "command": true, "args": true, "others": true, "password": true, "configAdditions": true,
	"managedFields": true, "kubectl.kubernetes.io/last-applied-configuration": true,
}

const removed = "REMOVED"

func dropPrivate(tree any) any {
	switch node := tree.(type) {
	case object:
		for key, value := range node {
			if node[key] = dropPrivate(value); privateFields[key] {
				node[key] = removed
			}
		}
	case []any:
		for i, value := range node {
			node[i] = dropPrivate(value)
		}
	}
	return tree
}

// secretForms keep their first group, and lose the rest.
var secretForms = []*regexp.Regexp{
	regexp.MustCompile(`(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----`),
	regexp.MustCompile(`()eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]+`),
	regexp.MustCompile(`(://[^/\s:@"]*:)[^/\s"]+@`),
	regexp.MustCompile(`(?i)(\b(?:bearer|basic) )[\w.~+/=-]{16,}`),
	regexp.MustCompile(`(?i)((?:password|passwd|secret|token|auth|access[_-]?key)\\?"?(?: ?= ?|: ?)\\?"?)[^\s"\\,{[]+`),
}

// redactor removes what looks like a secret, and the cluster's own that look like nothing.
func (r *run) redactor() func([]byte) []byte {
	var pairs []string
	for _, key := range r.entry.Keys.Encryption {
		pairs = append(pairs, base64.StdEncoding.EncodeToString(key.Secret), removed)
	}
	if secret := r.entry.Keys.BackupStore.SecretAccessKey; secret != "" {
		pairs = append(pairs, secret, removed)
	}
	for _, password := range r.entry.Keys.RegistryPasswords {
		quoted, _ := json.Marshal(password) // as in containerd's config
		pairs = append(pairs, string(quoted), `"`+removed+`"`, password, removed)
	}
	credential, _ := r.cloudCredential(r.entry.Config.Cluster.Spec) // one that cannot be read was given to no host
	for _, secret := range credential.Secrets {
		pairs = append(pairs, secret, removed)
	}
	known := strings.NewReplacer(pairs...)
	return func(content []byte) []byte {
		for _, form := range secretForms {
			content = form.ReplaceAll(content, []byte("${1}"+removed))
		}
		return []byte(known.Replace(string(content)))
	}
}
