//go:build e2e && linux

package harness

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// NeedKubeadm skips a test in a lab that lacks it, as one built without micromamba does.
func NeedKubeadm(t *testing.T) {
	t.Helper()
	OnlyInFull(t)
	if _, err := exec.LookPath("kubeadm"); err != nil {
		t.Skip("kubeadm comes from conda-forge; put micromamba on PATH")
	}
}

// Kubeadm builds a cluster whose kubelets wait for a cloud controller, for an operator with a new home. The first machine
// is its control plane, and gets the controller's image. LAB_SSH_KEY must open root at each one's ExternalIP.
func Kubeadm(t *testing.T, machines ...Instance) {
	t.Helper()
	arguments := []string{"--kubeadm", NewHome(t)}
	for _, m := range machines {
		arguments = append(arguments, m.NodeName+","+m.InternalIP+","+m.ExternalIP)
	}
	Run(t, "slipway-bench", arguments...).OK(t)
	Kubectl(t, "config", "set-cluster", "kubernetes", "--server=https://"+machines[0].ExternalIP+":6443", "--tls-server-name=kubernetes").OK(t)
	image := filepath.Join(filepath.Dir(labScript), "../bin/slipway-cloud-controller-"+runtime.GOARCH+".tar")
	Run(t, "sh", "-c", `"$0" exec "$1" ctr -n k8s.io images import - <"$2"`, labScript, machines[0].ID, image).OK(t)
}

// Deploy applies one of the manifests in deploy/, as it is.
func Deploy(t *testing.T, name string) {
	t.Helper()
	Kubectl(t, "apply", "-f", filepath.Join(filepath.Dir(labScript), "../deploy", name)).OK(t)
}
