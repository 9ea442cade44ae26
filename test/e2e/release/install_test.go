//go:build e2e && linux

// Package release tests Slipway as users install it, and beside the release before it.
package release

import (
	"debug/buildinfo"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

const module = "github.com/slipway/slipway"

// enter is harness.Enter for a test that needs what hack/e2e builds for this suite.
func enter(t *testing.T, machines int) *h.Lab {
	t.Helper()
	h.OnlyInFull(t)
	if os.Getenv("LAB_PREVIOUS_RELEASE") == "" {
		t.Fatal("LAB_PREVIOUS_RELEASE is not set; run `make e2e SUITE=release`")
	}
	return h.Enter(t, machines)
}

func only(t *testing.T, pattern string) string {
	t.Helper()
	found, err := filepath.Glob(pattern)
	if err != nil || len(found) != 1 {
		t.Fatalf("%s matches %v: %v", pattern, found, err)
	}
	return found[0]
}

// unpack returns the folder with the programs of an archive or a Debian package.
func unpack(t *testing.T, ending string) string {
	t.Helper()
	file, folder := only(t, h.Checkout+"/dist/*_"+ending), t.TempDir()
	if strings.HasSuffix(file, ".deb") {
		h.Run(t, "dpkg-deb", "--extract", file, folder).OK(t)
		return folder + "/usr/lib/slipway"
	}
	h.Run(t, "tar", "-xzf", file, "-C", folder, "--strip-components=1").OK(t)
	return folder
}

func platformOf(t *testing.T, program string) string {
	t.Helper()
	info, err := buildinfo.ReadFile(program)
	h.Must(t, err)
	settings := map[string]string{}
	for _, setting := range info.Settings {
		settings[setting.Key] = setting.Value
	}
	h.Contains(t, info.Main.Version, "v", ".")
	h.Run(t, "test", "-x", program).OK(t)
	h.Equal(t, "cgo in "+program, settings["CGO_ENABLED"], "0")
	return settings["GOOS"] + "_" + settings["GOARCH"]
}

func TestEveryPackageIsWhole(t *testing.T) {
	if enter(t, 0) == nil {
		return
	}
	checked := h.Run(t, "sh", "-c", `cd "$0/dist" && sha256sum --check checksums.txt`, h.Checkout).OK(t)
	for _, ending := range []string{"linux_amd64.tar.gz", "linux_arm64.tar.gz", "darwin_amd64.tar.gz", "darwin_arm64.tar.gz", "linux_amd64.deb", "linux_arm64.deb"} {
		t.Run(ending, func(t *testing.T) {
			h.Contains(t, checked, ending+": OK")
			folder := unpack(t, ending)
			platform, _, _ := strings.Cut(ending, ".")
			h.Equal(t, "slipway", platformOf(t, folder+"/slipway"), platform)
			for _, program := range []string{"slipway-node", "slipway-cloud-controller"} {
				for _, arch := range []string{"amd64", "arm64"} {
					h.Equal(t, program, platformOf(t, folder+"/"+program+"-linux-"+arch), "linux_"+arch)
				}
			}
		})
	}
}

// buildsACluster has nothing on PATH but one folder.
func buildsACluster(t *testing.T, lab *h.Lab, user h.Shell, path string) (apply []string, said string) {
	t.Helper()
	user = user.With("PATH=" + path)
	apply = lab.Apply(h.Inventory(t, h.Host{Name: "solo", Machine: lab.Machines[0], Roles: "cew"}), "--yes")
	result := user.Slipway(t, apply...)
	result.OK(t)
	user.Slipway(t, "validate", "cluster", "--name", "demo", "--wait", "3m", "--probe").OK(t)
	lab.ProveWorkloads(t, lab.Machines[0])
	h.Equal(t, "the agent's version", lab.Machines[0].Run(t, "/opt/slipway/bin/slipway-node version"), user.Slipway(t, "version", "--short").OK(t))
	return apply, result.Output()
}

func TestInstalledFromAPackage(t *testing.T) {
	lab := enter(t, 1)
	if lab == nil {
		return
	}
	apply, _ := buildsACluster(t, lab, h.Shell{}, unpack(t, "linux_"+runtime.GOARCH+".tar.gz"))

	t.Run("the Debian package finds the same agent through its link", func(t *testing.T) {
		deb := "linux_" + runtime.GOARCH + ".deb"
		h.Contains(t, h.Shell{}.With("PATH="+unpack(t, deb)+"/../../bin").Slipway(t, apply...).OK(t), "No changes")
		content, err := os.ReadFile(only(t, h.Checkout+"/dist/*_"+deb))
		h.Must(t, err)
		m := lab.Machines[0]
		m.Write(t, "/tmp/slipway.deb", string(content))
		h.Contains(t, m.Run(t, "dpkg -i /tmp/slipway.deb; slipway check -f /usr/share/doc/slipway/examples/hosts.yaml"), "0 refused")
		m.Run(t, "dpkg -r slipway; test ! -e /usr/lib/slipway")
	})
}

// TestInstalledFromGit has Go fetch the module from this checkout's last commit, and all others from the files of its own cache.
func TestInstalledFromGit(t *testing.T) {
	lab := enter(t, 1)
	if lab == nil {
		return
	}
	folder := t.TempDir()
	h.Must(t, os.WriteFile(os.Getenv("HOME")+"/.gitconfig",
		[]byte("[safe]\ndirectory = *\n[url \"file://"+h.Checkout+"\"]\ninsteadOf = https://"+module+"\n"), 0o600))
	user := h.Shell{}.With("GOPATH="+folder, "GOBIN="+folder+"/bin", "GOMODCACHE="+folder+"/modules", "GOPRIVATE="+module, "GOSUMDB=off",
		"GOPROXY=file://"+os.Getenv("GOMODCACHE")+"/cache/download", "GOFLAGS=-trimpath -modcacherw")
	user.Run(t, "go", "install", module+"/cmd/slipway@"+h.Run(t, "git", "-C", h.Checkout, "rev-parse", "HEAD").OK(t)).OK(t)
	for _, tool := range []string{"go", "git"} {
		h.Run(t, "sh", "-c", `ln -s "$(command -v "$0")" "$1"`, tool, folder+"/bin").OK(t)
	}
	_, said := buildsACluster(t, lab, user, folder+"/bin")
	h.Contains(t, said, "building slipway-node")
}
