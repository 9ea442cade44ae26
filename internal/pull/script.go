package pull

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"path"
	"strings"

	"github.com/slipway/slipway/internal/awsapi"
	"github.com/slipway/slipway/internal/nodeapi"
)

// What the script leaves on a machine.
const (
	// BootPath holds its Boot.
	BootPath = nodeapi.ConfigDir + "/boot.json"
	// Unit is the service that makes the machine a node, and keeps it one.
	Unit = "slipway-pull"

	startPath = nodeapi.SoftwareDir + "/pull/bin/start"
)

//go:embed script.sh
var fetchAgent string

// The service does the fetching, so it goes on after a failure or a reboot, when cloud-init would not.
const unitFile = `[Unit]
Description=Slipway's setup of this instance as a node
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
ExecStart=/bin/sh ` + startPath + `
SyslogIdentifier=` + Unit + `
StandardOutput=journal+console
Restart=always
RestartSec=3
OOMScoreAdjust=-999

[Install]
WantedBy=multi-user.target
`

// Script returns the shell script, for user data, that makes an instance a node.
func Script(boot Boot) string {
	content, _ := json.Marshal(boot) // it holds only text and numbers
	script := "#!/bin/sh\n# Written by Slipway. It holds no secret.\nset -eu\numask 022\n" +
		"mkdir -p " + nodeapi.ConfigDir + " " + path.Dir(startPath) + "\n"
	unitPath := nodeapi.Unit{Name: Unit}.Path()
	for _, file := range [][2]string{{BootPath, string(content) + "\n"}, {startPath, startScript(boot)}, {unitPath, unitFile}} {
		script += "cat >" + file[0] + " <<'SLIPWAY_END'\n" + file[1] + "SLIPWAY_END\n"
	}
	return script + "systemctl enable --quiet " + Unit + ".service\nsync\nsystemctl start --no-block " + Unit + ".service\n"
}

func startScript(boot Boot) string {
	domain := awsapi.PartitionOf(boot.Folder.Region).Domain
	// The bucket is in the path, since a name with dots does not match S3's certificate.
	script := "region=" + quote(boot.Folder.Region) +
		"\nendpoint=" + quote("https://s3."+boot.Folder.Region+"."+domain) +
		"\nobject=" + quote(escapePath("/"+boot.Folder.Bucket+"/"+boot.Folder.Key(Software, boot.Agent))) +
		"\nsha256=" + quote(boot.Agent) + "\n"
	if boot.Proxy != "" {
		script += "export https_proxy=" + quote(boot.Proxy) + " no_proxy=" + quote(strings.Join(boot.NoProxy, ",")) + "\n"
	}
	return script + fetchAgent
}

// quote makes a text one word of the shell, in which no line can end a here-document.
func quote(text string) string {
	return "'" + strings.NewReplacer("'", `'\''`, "\n", "\n''").Replace(text) + "'"
}

// escapePath encodes a path as AWS's signatures do.
func escapePath(text string) string {
	var escaped strings.Builder
	for _, b := range []byte(text) {
		if 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || strings.IndexByte("-._~/", b) >= 0 {
			escaped.WriteByte(b)
		} else {
			fmt.Fprintf(&escaped, "%%%02X", b)
		}
	}
	return escaped.String()
}
