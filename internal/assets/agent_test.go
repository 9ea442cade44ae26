package assets

import (
	"archive/zip"
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func elfHeader(t *testing.T, arch string) string {
	header := elf.Header64{Machine: uint16(elfMachines[arch]), Version: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	data, err := binary.Append(nil, binary.LittleEndian, header)
	must(t, err)
	return string(data)
}

func TestAgentBesideTheProgramThenInTheMirror(t *testing.T) {
	isolate(t)
	folder := t.TempDir()
	mirror := writeMirror(t, false, built(Agent, "dev", "arm64"))
	find := func(version, arch string) (ownFile, error) {
		return newSource(t, mirror, nil).findOwn(t.Context(), folder, Asset{Component: Agent, Version: version, Arch: arch})
	}
	want := func(arch, content string) {
		t.Helper()
		found, err := find("dev", arch)
		if hash, _ := hashFile(found.path); err != nil || hash != sum(content) || found.asset.SHA256 != hash {
			t.Errorf("%s: found %+v: %v", arch, found, err)
		}
	}
	write(t, filepath.Join(folder, Agent), elfHeader(t, "amd64"))
	want("amd64", elfHeader(t, "amd64"))
	want("arm64", describe(built(Agent, "dev", "arm64")))
	_, err := find("1.0.0+dirty", "arm64")
	wantError(t, err, "no published version", "put slipway-node-linux-arm64 of the same version into "+folder)

	write(t, filepath.Join(folder, Agent+"-linux-arm64"), elfHeader(t, "arm64"))
	want("arm64", elfHeader(t, "arm64"))
	write(t, filepath.Join(folder, Agent+"-linux-arm64"), elfHeader(t, "amd64"))
	_, err = find("dev", "arm64")
	wantError(t, err, "not a Linux program for arm64")
	_, _, err = newSource(t, mirror, nil).Agent(t.Context(), "riscv64")
	wantError(t, err, "amd64 or arm64")
}

func TestAgentIsBuilt(t *testing.T) {
	buildCache, err := exec.Command("go", "env", "GOCACHE").Output()
	must(t, err)
	isolate(t)
	t.Setenv("GOCACHE", strings.TrimSpace(string(buildCache)))
	t.Setenv("GOMODCACHE", t.TempDir())
	t.Setenv("GOFLAGS", "-modcacherw")
	t.Setenv("GOSUMDB", "off")
	t.Setenv("GOTOOLCHAIN", "local")

	// A small module of Slipway's name, both as a checkout and in a proxy on disk.
	checkout, proxy := t.TempDir(), t.TempDir()
	t.Setenv("GOPROXY", "file://"+proxy)
	module := map[string]string{
		"go.mod":                   "module " + modulePath + "\n\ngo 1.26.0\n",
		"internal/version/v.go":    "package version\nvar version string\nfunc String() string { return version }\n",
		"cmd/slipway-node/main.go": "package main\nimport \"" + modulePath + "/internal/version\"\nfunc main() { print(version.String()) }\n",
	}
	var archive bytes.Buffer
	zipper := zip.NewWriter(&archive)
	for name, content := range module {
		write(t, filepath.Join(checkout, name), content)
		file, err := zipper.Create(modulePath + "@v1.2.3/" + name)
		must(t, err)
		_, err = file.Write([]byte(content))
		must(t, err)
	}
	must(t, zipper.Close())
	for extension, content := range map[string]string{".zip": archive.String(), ".mod": module["go.mod"], ".info": `{"Version": "v1.2.3"}`} {
		write(t, filepath.Join(proxy, modulePath, "@v", "v1.2.3"+extension), content)
	}

	build := func(folder, version string) (ownFile, error) {
		return newSource(t, "", nil).findOwn(t.Context(), folder, Asset{Component: Agent, Version: version, Arch: runtime.GOARCH})
	}
	for folder, version := range map[string]string{filepath.Join(checkout, "bin"): "0.1.0+dirty", t.TempDir(): "1.2.3"} {
		first, err := build(folder, version)
		must(t, err)
		if second, err := build(folder, version); err != nil || first != second {
			t.Errorf("two builds differ: %v, %v, %v", first, second, err)
		}
		if runtime.GOOS == "linux" {
			if output, err := exec.Command(first.path).CombinedOutput(); err != nil || string(output) != "v"+version {
				t.Errorf("the agent printed %q: %v", output, err)
			}
		}
	}
	must(t, os.RemoveAll(filepath.Join(checkout, "internal")))
	_, err = build(checkout, "dev")
	wantError(t, err, "go build", "internal/version")
}
