//go:build e2e && linux

package addons

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/slipway/slipway/internal/assets"
	h "github.com/slipway/slipway/test/e2e/harness"
	"github.com/slipway/slipway/test/lab/archive"
)

// apply takes lines of the cluster's spec. The control plane is m1, and the other hosts are workers.
func apply(t *testing.T, lab *h.Lab, settings string, more ...string) h.Result {
	t.Helper()
	manifest := "apiVersion: kops.k8s.io/v1alpha2\nkind: Cluster\nmetadata: {name: demo}\nspec:" + settings
	for i := range lab.Machines {
		role := "Node"
		if i == 0 {
			role = "ControlPlane"
		}
		manifest += fmt.Sprintf("\n---\n{apiVersion: kops.k8s.io/v1alpha2, kind: InstanceGroup, metadata: {name: g%d}, spec: {role: %s, hosts: [{name: m%[1]d}]}}", i+1, role)
	}
	return h.Slipway(t, append([]string{"apply", "-f", h.WriteFile(t, "cluster.yaml", manifest), "--private-key", lab.Key, "-u", "root", "--yes"}, more...)...)
}

func TestAddonsOnRealNodes(t *testing.T) {
	lab := h.Enter(t, 2)
	if lab == nil {
		return
	}
	mirror := startRegistry(t, lab.Gateway)
	mirror.push(t, "prometheus:lab", must(archive.Image(v1.Config{Entrypoint: []string{"/prometheus"}}, nil, withLibraries(t, map[string]string{"/prometheus": debianProgram("prometheus")})...)))
	access := mirror.settings(t)
	objects := h.WriteFile(t, "objects.yaml", strings.Join([]string{goose, greeting, gooseDefinition, teamNamespace}, "\n---\n"))
	withAddons := access + fmt.Sprintf("\n  metricsServer: {enabled: true}\n  addons: [{manifest: %q}]", objects)
	h.Step(t, "apply", func(t *testing.T) {
		t.Setenv(assets.MirrorVariable, withoutImages(t, mirror, map[string]string{"metrics-server": "unused:1"}))
		apply(t, lab, access).OK(t)
	})
	h.Step(t, "add-ons are switched on, with an image that the mirror has got since", func(t *testing.T) {
		result := apply(t, lab, withAddons)
		result.OK(t)
		h.Lacks(t, result.Output(), "w\\ord")
		h.Kubectl(t, "get", "geese", "first", "-n", "team").OK(t)
		h.Equal(t, "a user's text", h.Kubectl(t, "get", "configmap", "greeting", "-o", "jsonpath={.data.text}").OK(t), "$HOME {{ 100% }}")
	})
	t.Run("a claim keeps its data", func(t *testing.T) { checkVolume(t, lab) })
	t.Run("top", func(t *testing.T) {
		h.AwaitOutput(t, "m1", "top", "nodes")
		h.Eventually(t, "both nodes have figures", func() error {
			if top := h.Kubectl(t, "top", "nodes"); top.Status != 0 || strings.Contains(top.Stdout, "unknown") {
				return fmt.Errorf("%s", top.Output())
			}
			return nil
		})
	})
	t.Run("Prometheus, from a mirror with a login", func(t *testing.T) { checkMonitoring(t, lab) })
	t.Run("the password stays with the keys", func(t *testing.T) {
		dump := t.TempDir()
		h.Slipway(t, "toolbox", "dump", "--name", "demo", "--dir", dump).OK(t)
		h.Equal(t, "files of the dump that have it", h.Run(t, "grep", "-rl", "p@ss", dump).Stdout, "")
		h.Lacks(t, h.Slipway(t, "get", "cluster", "demo", "-o", "yaml").OK(t), "p@ss")
		h.Equal(t, "files that others may read", lab.Machines[1].Run(t, "find /etc -type f -perm /077 -exec grep -l p@ss {} + || true"), "")
	})
	h.Step(t, "the stored spec needs neither file", func(t *testing.T) {
		passwordFile := strings.Split(access[strings.Index(access, "passwordFile: "):], `"`)[1]
		h.Must(t, os.RemoveAll(filepath.Dir(passwordFile)))
		h.Must(t, os.Remove(objects))
		h.Slipway(t, "update", "cluster", "--name", "demo", "--detailed-exitcode").OK(t)
	})
	h.Step(t, "a file that is missing deletes nothing", func(t *testing.T) {
		apply(t, lab, withAddons).Fails(t, "spec.addons[0].manifest", "objects.yaml")
		for _, waiver := range []string{"spec.addons", "spec.addons.manifest"} {
			apply(t, lab, withAddons+"\n  waive: ["+waiver+"]").Fails(t, "would be deleted")
		}
		h.Contains(t, apply(t, lab, access, "--yes=false").Output(), "Goose team/first, ConfigMap greeting.")
	})
	h.Step(t, "a bad object fails, and the rest is pruned", func(t *testing.T) {
		apply(t, lab, access+"\n  localPath: {enabled: false}\n  addons: [{content: '{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {prots: []}}'}]").
			Fails(t, "spec.addons", "Service web", "prots")
		h.Equal(t, "what is left of the add-ons", h.Kubectl(t, "get", "deployments,storageclasses,apiservices,configmaps,geese", "-A", "-o", "name",
			"-l", "slipway/optional in (metrics-server, local-path, manifests)").OK(t), "")
		h.Contains(t, h.Validate(t), "Service web")
		h.Equal(t, "the volume's data", h.Kubectl(t, "exec", "keeper", "--", "cat", "/data/note").OK(t), "first")
	})
	t.Run("another network is refused", func(t *testing.T) {
		apply(t, lab, access+"\n  networking: {cilium: {}}").Fails(t, "is builtin, and the spec says cilium", "could not reach each other")
	})
}

func checkVolume(t *testing.T, lab *h.Lab) {
	keeper := func(claim, word string) {
		h.Create(t, fmt.Sprintf(`---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: keeper, labels: {app: keeper}}, spec: {terminationGracePeriodSeconds: 0, securityContext: {runAsUser: 1000},
  volumes: [{name: data, persistentVolumeClaim: {claimName: %[1]s}}], containers: [{name: a, image: %q, imagePullPolicy: IfNotPresent,
  command: [sh, -c, "test -e /data/note || echo %s >/data/note; sleep 1000000"], volumeMounts: [{name: data, mountPath: /data}],
  readinessProbe: {exec: {command: [test, -s, /data/note]}, periodSeconds: 1}}]}}`, claim, lab.Image, word))
		h.ReadyPods(t, "app=keeper", 1)
	}
	h.Kubectl(t, "-n", "kube-system", "rollout", "status", "deployment/local-path-provisioner", "--timeout", h.Patience.String()).OK(t)
	const folders = "ls /opt/local-path-provisioner | sed 's/.*_//' | xargs"
	keeper("scratch", "unused")
	h.Equal(t, "the worker's volumes", lab.Machines[1].Run(t, folders), "scratch")
	h.Kubectl(t, "delete", "pod/keeper", "pvc/scratch").OK(t)
	keeper("data", "first")
	h.Kubectl(t, "delete", "pod", "keeper").OK(t)
	keeper("data", "second")
	h.Equal(t, "the note after a restart", h.Kubectl(t, "exec", "keeper", "--", "cat", "/data/note").OK(t), "first")
	h.Eventually(t, "the deleted claim's folder is gone", func() error {
		if left := lab.Machines[1].Run(t, folders); left != "data" {
			return fmt.Errorf("there are %s", left)
		}
		return nil
	})
}
