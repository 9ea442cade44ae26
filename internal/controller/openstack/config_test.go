package openstack

import (
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gopkg.in/gcfg.v1"

	"github.com/slipway/slipway/internal/cloud/openstack/auth"
	"github.com/slipway/slipway/internal/cloud/openstack/cloudconf"
	"github.com/slipway/slipway/internal/controller"
	"github.com/slipway/slipway/internal/spec"
)

const login = "[Global]\nauth-url=https://cloud.example.com:5000\napplication-credential-id=id\napplication-credential-secret=secret\n"

// parse takes further keys of the Secret, each followed by its value.
func parse(content string, pairs ...string) (*config, error) {
	secret := map[string]string{"cloud.conf": content}
	for i := 0; i < len(pairs); i += 2 {
		secret[pairs[i]] = pairs[i+1]
	}
	read, err := Provider.Read(controller.Source{Secret: secret, Getenv: func(string) string { return "" }})
	c, _ := read.(*config)
	return c, err
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestCloudConfAsUsersWriteIt(t *testing.T) {
	c := must(parse("\ufeff; a comment\r\n[global]\r\nAuth-URL = \"https://cloud.example.com:5000/v3/\"\r\nusername=first\r\nusername = me \r\npassword=ab#cd\r\ntenant-name='p'\r\nregion=\"\"\r\n" +
		"[LoadBalancer]\r\nuse-octavia=true\r\ncreate-monitor\r\ninternal-lb=yes\r\nmonitor-delay=1m\r\nmonitor-timeout=\r\nmanage-security-groups=off\r\n" +
		"[LoadBalancerClass \"a b\"]\r\nfloating-subnet=x*\r\n[Networking]\r\npublic-network-name=a\r\npublic-network-name=b\r\n[Unknown]\r\nkey=value"))
	d, who := c.balancers, c.credential
	equal(t, "the credential", []string{who.AuthURL, who.Username, who.Password, who.ProjectName, who.UserDomainID}, "[https://cloud.example.com:5000/v3 me ab 'p' default]")
	equal(t, "load balancers", []any{d.monitors, d.internal, d.monitor, d.neverSecure, d.mustSecure}, "[true true {60 3 1 3} true false]")
	equal(t, "the rest", []any{c.classes["a b"].floatingSubnet, c.publicNetworks}, "[x* [a b]]")
	equal(t, "a URL without its version", must(parse(login)).credential.AuthURL, "https://cloud.example.com:5000/v3")
}

func TestFaultsHaveTheirPlace(t *testing.T) {
	for content, want := range map[string]string{
		"":                        "there is no cloud.conf",
		"[Global]\nauth_url=x":    "cloud.conf:2:5: illegal character",
		"[Global]\nauth-url: x":   "cloud.conf:2:9",
		"[Global]\npassword=a\\b": "cloud.conf:2:",
		"auth-url=x":              "cloud.conf:1:1: expected section header",
		"[Global]\nregion=one":    "set [Global] auth-url",
		"[Global]\nauth-url=https://a\nusername=me":       "lacks a password; set [Global] password",
		login + "[LoadBalancer]\ncreate-monitor=perhaps":  `cloud.conf:6: [LoadBalancer] create-monitor is "perhaps"; write true or false`,
		login + "[LoadBalancer]\nlb-version=v1":           "write v2",
		login + "[Networking]\naddress-sort-order=10.0.0": "cloud.conf:6",
		login + "ca-file=/absent/ca.pem":                  "[Global] ca-file names a file that cannot be read",
	} {
		if _, err := parse(content); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", content, err, want)
		}
	}
}

func TestFilesBesideCloudConf(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	ca := strings.TrimSpace(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	written := auth.Credential{AuthURL: "https://cloud.example.com/v3", Region: "one", UserID: "me", Password: "a\"b\\c #;\n", ProjectID: "p", CACert: ca}
	files := cloudconf.Render(written, spec.ClusterSpec{})
	equal(t, "what Slipway writes", string(must(parse(files["cloud.conf"], "ca.crt", files["ca.crt"])).credential.Marshal()), string(written.Marshal()))
	equal(t, "Kubespray's CA", must(parse(login+"ca-file=/absent/openstack-cacert.pem", "ca.cert", ca)).credential.CACert, ca)

	clouds := filepath.Join(t.TempDir(), "clouds.yaml")
	must(0, os.WriteFile(clouds, []byte("clouds: {a: {region_name: one, auth: {auth_url: 'https://a', user_id: me, password: old, project_id: p}}}"), 0o600))
	who := must(parse("[Global]\nuse-clouds=true\ncloud=a\npassword=new\nclouds-file=" + clouds)).credential
	equal(t, "with clouds.yaml", []string{who.Region, who.UserID, who.Password}, "[one me new]")
}

// Upstream's controller reads the file with gcfg.
func FuzzValuesAreGcfgs(f *testing.F) {
	for _, text := range []string{`"a\"b" c ; d`, `"a\\n"`, "a\\\nb", `" a\t"`, "a\r", `'a b'`, `"`, `\`, "a\n[x]\nb"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		content := "[Global]\npassword=" + text
		file, err := readINI("f", content)
		if err != nil {
			return
		}
		var theirs struct{ Global struct{ Password string } }
		if gcfg.FatalOnly(gcfg.ReadStringInto(&theirs, content)) == nil {
			equal(t, "the password", file.section(inGlobal, "").text("password"), theirs.Global.Password)
		}
	})
}

func TestFloatingSubnetPatterns(t *testing.T) {
	for pattern, want := range map[string]bool{"": true, "pub-*": true, "!pub-*": false, "pub": false, "~^pub-[ab]$": true, "!~c$": true} {
		equal(t, pattern, must(matchesName(pattern, "pub-a")), want)
	}
	for pattern, want := range map[string]bool{"": true, "a": true, "a,c": true, "&a,c": false, "&a, b": true, "!c": true, "!&a,b": false} {
		equal(t, pattern, matchesTags(pattern, []string{"a", "b"}), want)
	}
}
