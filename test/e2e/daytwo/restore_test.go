//go:build e2e && linux

package daytwo

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

type listedBackup struct {
	ID, Kind string
	Places   []string
}

func backups(t *testing.T) (all []listedBackup) {
	t.Helper()
	h.Must(t, json.Unmarshal([]byte(demo(t, "get", "backups", "-o", "json").OK(t)), &all))
	return all
}

func TestRestore(t *testing.T) {
	lab := h.Enter(t, 6)
	if lab == nil {
		return
	}
	hosts := lab.Hosts(3, 2)
	inventory := h.Inventory(t, hosts...)
	h.Slipway(t, lab.Apply(inventory, "--yes")...).OK(t)
	deployWeb(t, lab)
	h.Kubectl(t, "create", "secret", "generic", "saved", "--from-literal=k=v").OK(t)
	h.Kubectl(t, "create", "configmap", "saved").OK(t)
	kubeconfig, err := os.ReadFile(filepath.Join(os.Getenv("HOME"), ".kube", "config"))
	h.Must(t, err)
	oldKubeconfig := h.WriteFile(t, "kubeconfig", string(kubeconfig))
	restore := []string{"restore", "cluster", "--backup", "latest", "--yes"}
	isRestored := func(t *testing.T, more ...string) {
		t.Helper()
		old := append([]string{"--kubeconfig", oldKubeconfig}, more...)
		h.Equal(t, "the Secret", h.Kubectl(t, append(old, "get", "secret", "saved", "-o", "jsonpath={.data.k}")...).OK(t), "dg==")
		h.Equal(t, "ConfigMaps", h.Kubectl(t, append(old, "get", "configmaps", "-o", "name")...).OK(t), "configmap/kube-root-ca.crt\nconfigmap/saved")
		h.Eventually(t, "the Deployment's pods serve", func() error {
			_, err := h.Get("http://" + hosts[len(hosts)-1].Machine.Address + ":" + h.NodePort)
			return err
		})
		h.Validate(t, "--probe")
	}

	var stored string
	h.Step(t, "a backup lands in the state store", func(t *testing.T) {
		h.Contains(t, h.Validate(t), "no backup is kept outside the cluster")
		demo(t, "create", "backup").OK(t)
		h.Lacks(t, h.Validate(t), "no backup")
		h.Contains(t, demo(t, "get", "backups").OK(t), "AGE", "manual", "KiB", "state store, host cp1")
		files, err := filepath.Glob(h.StoreFolder() + "/backups/*")
		h.Must(t, err)
		stored = files[0]
	})
	h.Step(t, "a damaged backup stops nothing", func(t *testing.T) {
		whole, err := os.ReadFile(stored)
		h.Must(t, err)
		services := hosts[0].Machine.Services(t)
		demo(t, "restore", "cluster", "--backup", h.WriteFile(t, "cut", string(whole[:len(whole)-40])), "--yes").Fails(t, "damaged", "Nothing was changed")
		demo(t, "restore", "cluster", "--backup", "1999", "--yes").Fails(t, "no backup")
		h.Contains(t, demo(t, "restore", "cluster", "--backup", "latest").OK(t), "replace all of the cluster's objects", "Nothing was changed")
		h.Equal(t, "services", hosts[0].Machine.Services(t), services)
	})
	h.Step(t, "on a running cluster, with a kill on the way", func(t *testing.T) {
		h.Kubectl(t, "create", "configmap", "later").OK(t)
		h.Kubectl(t, "run", "later", "--image", lab.Image, "--", "sleep", "987654").OK(t)
		node := h.ReadyPods(t, "run=later", 1)[0].Node
		version := h.Kubectl(t, "get", "configmap", "later", "-o", "jsonpath={.metadata.resourceVersion}").OK(t)

		p := h.Start(t, "", "slipway", append(restore, "--name", "demo")...)
		p.Await(t, "Stopping the control plane")
		p.Signal(t, os.Kill).Wait()
		h.Slipway(t, lab.Apply(inventory, "--yes")...).Fails(t, "a restore", "restore cluster --backup")
		demo(t, restore...).OK(t)
		isRestored(t)
		h.Equal(t, "the newest backup", backups(t)[0].Kind, "before-restore")
		// A client that goes on watching from where it was is told to list again.
		h.Contains(t, h.Kubectl(t, "get", "--raw", "/api/v1/configmaps?watch=1&timeoutSeconds=5&resourceVersion="+version).Output(), "too old resource version")
		worker := hosts[3].Machine
		if node == "w2" {
			worker = hosts[4].Machine
		}
		h.Eventually(t, "the pod that the backup lacks has ended", func() error { return worker.Try(t, "! pgrep -f 'sleep 98765[4]' || exit 1").Err() })
	})
	h.Step(t, "after the quorum is lost", func(t *testing.T) {
		h.OnlyInFull(t)
		hosts[1].Machine.Power(t, "wipe")
		hosts[2].Machine.Power(t, "wipe")
		h.Slipway(t, lab.Apply(inventory, "--yes")...).Fails(t, "gone from cp2, cp3", "restore cluster")
		demo(t, restore...).OK(t)
		isRestored(t)
	})
	h.Step(t, "after every disk is wiped, from a copy of the state store", func(t *testing.T) {
		h.OnlyInFull(t)
		store := t.TempDir()
		demo(t, "state", "copy", "--to", store, "--yes").OK(t)
		for _, host := range hosts {
			host.Machine.Power(t, "wipe")
		}
		h.Slipway(t, lab.Apply(inventory, "--yes")...).Fails(t, "starts no empty cluster", "restore cluster")
		h.Equal(t, "/opt", hosts[0].Machine.Run(t, "ls /opt"), "")
		h.NewHome(t)
		demo(t, append(restore, "--state", store)...).OK(t)
		t.Setenv("SLIPWAY_STATE_STORE", store)
		isRestored(t)
		h.ReadyPods(t, "app=web", 3)

		h.Step(t, "and after a delete, on another host", func(t *testing.T) {
			h.Contains(t, demo(t, "delete", "cluster", "--yes").OK(t), "the keys, and 2 backups")
			h.Equal(t, "clusters", h.Slipway(t, "get", "clusters", "-o", "json").OK(t), "[]")
			h.Equal(t, "backups", len(backups(t)), 2)
			fresh := lab.Machines[5]
			hosts = []h.Host{{Name: "cp1", Machine: fresh, Roles: "ce"}, hosts[3], hosts[4]}
			demo(t, append(restore, "-i", h.Inventory(t, hosts...), "-u", "root", "--private-key", lab.Key)...).OK(t)
			h.Contains(t, fresh.Run(t, "/opt/slipway/bin/etcdctl member list"), "cp1, https://"+fresh.Address+":2380")
			h.Equal(t, "nodes", nodeNames(t), "cp1 w1 w2")
			isRestored(t, "--server", "https://"+fresh.Address+":6443")

			demo(t, "delete", "cluster", "--delete-backups", "--yes").OK(t)
			h.Equal(t, "files in the store", strings.TrimSpace(h.Run(t, "find", store, "-type", "f").Stdout), "")
		})
	})
}
