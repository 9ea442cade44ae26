// Package userdata writes what cloud-init needs to let Slipway log in to a new
// server, or to let a new instance configure itself. It holds no secret.
//
// It imports no other package of Slipway.
package userdata

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"maps"
	"mime"
	"mime/multipart"
	"net/textproto"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const cloudConfigType = "text/cloud-config"

// Part is a piece of the user's own user data.
type Part struct {
	Name    string
	Type    string
	Content string
}

// Server is what the user data of one server is made from.
type Server struct {
	Hostname string
	// User gets sudo, and Key, a line of authorized_keys.
	User string
	Key  string
	// OwnerKeys are for the image's default user, besides the key of the cloud's key pair.
	OwnerKeys []string
	Parts     []Part
}

// Revision changes when a server needs replacing to get its user data. It covers
// the inputs and not the text, so that a new version of Slipway may word that otherwise.
func (s Server) Revision() string {
	inputs := []string{s.User, strings.Join(append([]string{strings.TrimSpace(s.Key)}, s.OwnerKeys...), "\n")}
	for _, part := range s.Parts {
		inputs = append(inputs, part.Name, part.Type, part.Content)
	}
	hash := sha256.New()
	for _, input := range inputs {
		fmt.Fprintf(hash, "%d:%s", len(input), input)
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

// Render returns the user data, or says which of the user's parts is at fault.
func (s Server) Render() ([]byte, error) {
	added := map[string]any{
		// "default" is the image's own user, who gets the key of the cloud's key pair.
		"users": []any{"default", map[string]any{
			"name":                s.User,
			"shell":               "/bin/bash",
			"lock_passwd":         true,
			"sudo":                "ALL=(ALL) NOPASSWD:ALL",
			"ssh_authorized_keys": []string{strings.TrimSpace(s.Key)},
		}},
		// Without its name in /etc/hosts, each sudo waits for DNS.
		"manage_etc_hosts": "localhost",
	}
	if len(s.OwnerKeys) > 0 {
		added["ssh_authorized_keys"] = s.OwnerKeys
	}
	forced := map[string]any{"hostname": s.Hostname, "fqdn": s.Hostname, "preserve_hostname": false}
	if len(s.Parts) == 0 {
		maps.Copy(added, forced)
		return cloudConfig(added)
	}

	var sections []section
	for i, part := range s.Parts {
		if err := check(part, s.Parts[:i], s.admitsLogin); err != nil {
			return nil, fmt.Errorf("part %q: %w", part.Name, err)
		}
		sections = append(sections, section{Part: part})
	}
	// cloud-init merges each part into those before it by that part's rule, so ours go last.
	for _, own := range []struct {
		name, merge string
		config      map[string]any
	}{
		{"slipway-login", "dict(no_replace,recurse_list)+list(append)+str()", added},
		{"slipway-hostname", "dict(replace)+list()+str()", forced},
	} {
		content, err := cloudConfig(own.config)
		if err != nil {
			return nil, err
		}
		sections = append(sections, section{Part{own.name, cloudConfigType, string(content)}, own.merge})
	}
	// No part can hold a hash of itself.
	return archive(sections, "slipway-"+s.Revision())
}

func cloudConfig(config map[string]any) ([]byte, error) {
	text, err := yaml.Marshal(config)
	return append([]byte("#cloud-config\n"), text...), err
}

type section struct {
	Part
	merge string
}

func archive(sections []section, boundary string) ([]byte, error) {
	var out bytes.Buffer
	fmt.Fprintf(&out, "Content-Type: multipart/mixed; boundary=%q\r\nMIME-Version: 1.0\r\n\r\n", boundary)
	writer := multipart.NewWriter(&out)
	if err := writer.SetBoundary(boundary); err != nil {
		return nil, err
	}
	for _, s := range sections {
		header := textproto.MIMEHeader{
			"Content-Type":        {s.Type},
			"Content-Disposition": {mime.FormatMediaType("attachment", map[string]string{"filename": s.Name})},
		}
		if s.merge != "" {
			header.Set("Merge-Type", s.merge)
		}
		content := []byte(s.Content)
		// cloud-init garbles anything but plain ASCII that is not encoded.
		if strings.ContainsFunc(s.Content, func(r rune) bool { return r > '~' || r < ' ' && r != '\n' && r != '\t' }) {
			header.Set("Content-Transfer-Encoding", "base64")
			encoded := base64.StdEncoding.AppendEncode(nil, content)
			content = bytes.Join(slices.Collect(slices.Chunk(encoded, 76)), []byte("\n"))
		}
		body, err := writer.CreatePart(header)
		if err != nil {
			return nil, err
		}
		if _, err := body.Write(content); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return out.Bytes(), err
}
