//go:build e2e && linux

package aws

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/route53"
	route53types "github.com/aws/aws-sdk-go-v2/service/route53/types"

	"github.com/slipway/slipway/internal/assets"
	h "github.com/slipway/slipway/test/e2e/harness"
)

const (
	publishedData = "../../../../shared/data"
	// samplesRegion is the one that kOps's manifests are for.
	samplesRegion = "us-test-1"
)

var (
	sampleName    = regexp.MustCompile(`(?m)^  name: "?([^"\n]+)`)
	sampleVersion = regexp.MustCompile(`kubernetesVersion: .*`)
	sampleRange   = regexp.MustCompile(`networkCIDR: (\S+)`)
)

// TestKopsManifestsRenderValidTerraform changes a manifest's versions of Kubernetes and etcd to
// the lab's, and its made-up VPC to one that exists.
func TestKopsManifestsRenderValidTerraform(t *testing.T) {
	h.OnlyInFull(t)
	paths, _ := filepath.Glob(publishedData + "/kops/manifests/*.yaml")
	if len(paths) == 0 {
		t.Skip("kOps's manifests are not here")
	}
	mirror := mirrorWithCalico(t)
	var all, valid atomic.Int32
	t.Cleanup(func() { t.Logf("of %d manifests for AWS, %d rendered valid Terraform", all.Load(), valid.Load()) })
	for _, path := range paths {
		manifest := string(answer(os.ReadFile(path))(t))
		if !strings.Contains(manifest, "cloudProvider: aws") {
			continue
		}
		t.Run(strings.TrimSuffix(filepath.Base(path), ".yaml"), func(t *testing.T) {
			t.Parallel()
			all.Add(1)
			if refused := refusalsOf(t, path); len(refused) > 0 {
				t.Skipf("it has refusals: %v", refused)
			}
			w := newWorkspace(t, sampleName.FindStringSubmatch(manifest)[1], sampleVersion.ReplaceAllString(manifest, "kubernetesVersion: 1.34.3"))
			w.manifest = strings.ReplaceAll(w.manifest, "3.6.99", "3.6.14")
			w.account = w.with("SLIPWAY_ASSETS=" + mirror)
			w.makeWhatItNames(t)
			w.store(t)
			if !strings.Contains(manifest, "sshKeyName") {
				w.addSSHKey(t)
			}
			w.render(t).OK(t)
			w.tofu(t, "fmt", "-check", "-diff").OK(t)
			w.tofu(t, "init").OK(t)
			h.Equal(t, "tofu's verdict", w.tofu(t, "validate").OK(t), "Success! The configuration is valid.")
			valid.Add(1)
		})
	}
}

// mirrorWithCalico returns a copy of the hollow mirror, with upstream's manifest.
func mirrorWithCalico(t *testing.T) string {
	t.Helper()
	folder, indexFile := t.TempDir(), "index.json"
	h.Must(t, os.CopyFS(folder, os.DirFS(os.Getenv("LAB_HOLLOW_ASSETS"))))
	h.Must(t, os.CopyFS(filepath.Join(folder, "calico"), os.DirFS(publishedData+"/addons/calico")))
	var index assets.Index
	h.Must(t, json.Unmarshal(answer(os.ReadFile(filepath.Join(folder, indexFile)))(t), &index))
	index.Files = append(index.Files, assets.IndexFile{Asset: assets.PinnedManifest(assets.Calico), Path: "calico/calico.yaml"})
	h.Must(t, os.WriteFile(filepath.Join(folder, indexFile), answer(json.Marshal(index))(t), 0o600))
	return folder
}

// refusalsOf returns the paths of the refused settings, but for the Kubernetes version.
func refusalsOf(t *testing.T, path string) (refused []string) {
	t.Helper()
	var report struct {
		Settings []struct{ Path, Status string }
	}
	result := h.NewShell(t.TempDir()).Slipway(t, "check", "-f", path, "-o", "json")
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatalf("%v\n%s", err, result.Output())
	}
	for _, setting := range report.Settings {
		if setting.Status == "refused" && setting.Path != "spec.kubernetesVersion" {
			refused = append(refused, setting.Path)
		}
	}
	return slices.Compact(refused)
}

func (w *workspace) makeWhatItNames(t *testing.T) {
	t.Helper()
	ctx, client := t.Context(), ec2.NewFromConfig(w.Config, func(o *ec2.Options) { o.Region = samplesRegion })
	vpc := answer(client.CreateVpc(ctx, &ec2.CreateVpcInput{CidrBlock: &sampleRange.FindStringSubmatch(w.manifest)[1]}))(t).Vpc.VpcId
	answer(client.ModifyVpcAttribute(ctx, &ec2.ModifyVpcAttributeInput{VpcId: vpc, EnableDnsHostnames: &ec2types.AttributeBooleanValue{Value: new(true)}}))(t)
	gateway := answer(client.CreateInternetGateway(ctx, &ec2.CreateInternetGatewayInput{}))(t).InternetGateway.InternetGatewayId
	answer(client.AttachInternetGateway(ctx, &ec2.AttachInternetGatewayInput{InternetGatewayId: gateway, VpcId: vpc}))(t)
	if strings.Contains(w.manifest, "dnsZone: private.example.com") {
		answer(w.Route53.CreateHostedZone(ctx, &route53.CreateHostedZoneInput{
			Name: new("private.example.com"), CallerReference: vpc, HostedZoneConfig: &route53types.HostedZoneConfig{PrivateZone: true},
			VPC: &route53types.VPC{VPCId: vpc, VPCRegion: samplesRegion},
		}))(t)
	}
	w.manifest = strings.ReplaceAll(w.manifest, "vpc-12345678", *vpc)
}
