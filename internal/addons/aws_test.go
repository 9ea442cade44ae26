package addons

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/slipway/slipway/internal/spec"
)

func onAWS(cloud spec.CloudConfig) spec.ClusterSpec {
	return spec.ClusterSpec{
		CloudProvider: spec.CloudAWS, KubernetesVersion: "1.34.3", CloudConfig: cloud,
		Subnets: []spec.Subnet{{Name: "a", Zone: "eu-west-2a"}},
	}
}

func TestEachSupportedKubernetesHasAnAWSController(t *testing.T) {
	for minor := spec.OldestMinor; minor <= spec.NewestMinor; minor++ {
		if version := awsControllerVersions[minor]; !strings.HasPrefix(version, fmt.Sprintf("v1.%d.", minor)) {
			t.Errorf("Kubernetes 1.%d has the controller %q", minor, version)
		}
	}
}

func TestVolumeAddonsCanBeLeftOut(t *testing.T) {
	var noDriver, noClasses spec.CloudConfig
	noDriver.AWSEBSCSIDriver.Enabled, noClasses.ManageStorageClasses = new(false), new(false)
	if text := render(t, onAWS(noDriver), nil); strings.Contains(text, "ebs.csi.aws.com") || !strings.Contains(text, "aws-cloud-controller-manager") {
		t.Errorf("without the driver:\n%s", text)
	}
	if text := render(t, onAWS(noClasses), nil); strings.Contains(text, "kind: StorageClass") || !strings.Contains(text, "kind: CSIDriver") {
		t.Errorf("without classes:\n%s", text)
	}
}

// rights returns each "group resource verb" that the roles with a part of their name grant.
func rights(t *testing.T, manifests, name string) map[string]bool {
	t.Helper()
	granted := map[string]bool{}
	for text := range strings.SplitSeq(manifests, "---\n") {
		var role struct {
			Metadata struct{ Name string }
			Rules    []struct{ APIGroups, Resources, Verbs []string }
		}
		must(0, yaml.Unmarshal([]byte(text), &role))
		for _, rule := range role.Rules {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					if strings.Contains(role.Metadata.Name, name) {
						granted[rule.APIGroups[0]+" "+resource+" "+verb] = true
					}
				}
			}
		}
	}
	return granted
}

func TestUpstreamEBSDriver(t *testing.T) {
	read := func(names ...string) (text string) {
		for _, name := range names {
			content, err := os.ReadFile(filepath.Join("../../../shared/data/addons/aws-ebs-csi", name+".yaml"))
			if err != nil {
				t.Skip("the copy of the EBS driver's manifests is absent")
			}
			text += "---\n" + string(content)
		}
		return text
	}
	ours, pods := render(t, onAWS(spec.CloudConfig{}), nil), read("controller", "node")
	images := regexp.MustCompile(`image: public\.ecr\.aws/\S+`).FindAllString(ours, -1)
	if len(images) != 6 {
		t.Errorf("the images are %v", images)
	}
	for _, image := range images {
		if !strings.Contains(pods, image+"\n") {
			t.Errorf("upstream does not use %s", image)
		}
	}
	have, want := rights(t, ours, "ebs-csi-controller"), rights(t, read("clusterrole-attacher", "clusterrole-provisioner", "clusterrole-resizer", "role-leases"), "")
	for right := range want {
		if !have[right] {
			t.Errorf("the controller may not %q", right)
		}
	}
	if len(have) != len(want) {
		t.Errorf("the controller has %d rights, and upstream's %d", len(have), len(want))
	}
}
