package main

import (
	"archive/tar"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/test/lab/archive"
)

// netBindService is the file capability cap_net_bind_service=ep, which upstream's CoreDNS has.
const netBindService = "\x01\x00\x00\x02" + "\x00\x04\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"

func (m *mirror) addBusybox(s source) error {
	busybox := filepath.Join(s.dir, "busybox")
	applets, err := exec.Command(busybox, "--list").Output()
	if err != nil {
		return fmt.Errorf("listing its applets: %w", err)
	}
	entries := []archive.Entry{archive.Folder("bin/", 0o755), archive.Folder("etc/", 0o755), archive.Folder("tmp/", 0o1777), archive.Program("bin/busybox", busybox)}
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			entries = append(entries, archive.Entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox", Mode: 0o777}})
		}
	}
	asset := assets.Asset{Component: "busybox", Version: s.version, Image: "lab.invalid/busybox:lab"}
	return m.buildImage(asset, v1.Config{Cmd: []string{"sh"}}, entries...)
}

// addPause stands a shell in for upstream's program; the version is that of its busybox.
func (m *mirror) addPause(s source) error {
	const script = `trap "exit 0" TERM INT; while :; do /busybox sleep 1000000 & wait; done`
	asset := assets.Asset{Component: assets.Pause, Version: s.version, Image: "lab.invalid/pause:lab"}
	config := v1.Config{User: "65535:65535", Entrypoint: []string{"/busybox", "sh", "-c", script}}
	return m.buildImage(asset, config, archive.Program("busybox", filepath.Join(s.dir, "busybox")))
}

func (m *mirror) addCoreDNS(s source) error {
	coredns := archive.Program("coredns", filepath.Join(s.dir, "coredns"))
	coredns.Header.PAXRecords = map[string]string{"SCHILY.xattr.security.capability": netBindService}
	asset := assets.Asset{Component: assets.CoreDNS, Version: s.version, Image: "lab.invalid/coredns:v" + s.version}
	return m.buildImage(asset, v1.Config{User: "65532:65532", Entrypoint: []string{"/coredns"}}, coredns)
}

// addProgramImage stands in for upstream's image of an add-on, which has the program's name.
func (m *mirror) addProgramImage(s source, program string) error {
	asset := assets.Asset{Component: program, Version: s.version, Image: "lab.invalid/" + program + ":v" + s.version}
	return m.buildImage(asset, v1.Config{Entrypoint: []string{"/bin/" + program}}, archive.Folder("bin/", 0o755), archive.Program("bin/"+program, filepath.Join(s.dir, program)))
}

func (m *mirror) buildImage(asset assets.Asset, config v1.Config, entries ...archive.Entry) error {
	config.Env, config.WorkingDir = []string{"PATH=/bin"}, "/"
	image, err := archive.Image(config, nil, entries...)
	if err != nil {
		return err
	}
	return m.addImage(asset, image)
}

func (m *mirror) addImage(asset assets.Asset, image v1.Image) error {
	return m.add(asset, asset.Component+".tar", func(path string) error { return archive.WriteImage(path, asset.Image, image) })
}
