//go:build e2e && linux

package aws

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/route53"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// team keeps its network, its bucket and its cluster in one Terraform folder.
type team struct {
	*live
	folder string
}

func newTeam(t *testing.T) *team {
	t.Helper()
	c := &team{live: newLive(t, "shop.example.com"), folder: t.TempDir()}
	h.Must(t, os.CopyFS(c.folder, os.DirFS(h.Checkout+"/examples/terraform")))
	bucket := "team-" + c.ID
	c.account = c.with("NAME="+c.name, "BUCKET="+bucket, "KEY="+c.sshKey, "KOPS_STATE_STORE=s3://"+bucket,
		"TF_VAR_bucket="+bucket, "TF_VAR_office=0.0.0.0/0", "TF_VAR_destroy_state=true")
	c.Bucket = bucket
	answer(c.Route53.CreateHostedZone(t.Context(), &route53.CreateHostedZoneInput{Name: new("example.com"), CallerReference: new(c.ID)}))(t)
	return c
}

// script runs lines of the team's pipeline in its folder.
func (c *team) script(t *testing.T, lines string) h.Result {
	t.Helper()
	began := time.Now()
	result := c.With("FOLDER="+c.folder, "TF_CLI_ARGS=-no-color").Run(t, "bash", "-euc", `cd "$FOLDER"; `+lines)
	t.Logf("%s: %s", time.Since(began).Round(time.Second), strings.Join(strings.Fields(lines), " "))
	if os.Getenv("E2E_VERBOSE") == "1" {
		t.Log(result.Output())
	}
	return result
}

func (c *team) render(t *testing.T, values string) {
	t.Helper()
	c.script(t, `
		slipway toolbox template --name $NAME --values <(tofu output -json) --template cluster-template.yaml --format-yaml `+values+` >cluster.yaml
		slipway replace -f cluster.yaml --state s3://$BUCKET --name $NAME --force
		slipway create secret --name $NAME --state s3://$BUCKET sshpublickey admin -i $KEY.pub
		slipway update cluster --target terraform --state s3://$BUCKET --name $NAME --out .`).OK(t)
}

// TestTerraformPipeline follows a kOps pipeline, in which only the program's name has changed.
func TestTerraformPipeline(t *testing.T) {
	// The tests without machines fill the time in which Terraform waits.
	t.Parallel()
	c := newTeam(t)
	empty := c.snapshot(t)

	h.Step(t, "create", func(t *testing.T) {
		c.script(t, `tofu init && tofu apply -auto-approve`).OK(t)
		network := c.snapshot(t)
		render, build, _ := strings.Cut(h.Commands(t, "docs/aws.md", "toolbox template", "terraform output", "tofu output", "~/.ssh/id_ed25519", "$KEY",
			"terraform init && terraform plan && terraform apply", "\x00tofu init && tofu apply -auto-approve"), "\x00")
		c.script(t, render).OK(t)
		h.Equal(t, "the account after rendering", c.snapshot(t).String(), network.String())
		c.script(t, build).OK(t)
		c.script(t, `slipway validate cluster --state s3://$BUCKET --wait 10m --probe`).OK(t)
		c.run(t, "export", "kubecfg", "--admin").OK(t)
		h.Equal(t, "the kubeconfig's server", c.Kubectl(t, "config", "view", "--minify", "-o", "jsonpath={.clusters[0].cluster.server}").OK(t), "https://api."+c.name)
		c.nodesMatchInstances(t)
		c.Kubectl(t, "create", "configmap", "early", "--from-literal=word=kept").OK(t)
	})
	t.Run("nothing is left to do", func(t *testing.T) {
		before := c.instances(t, "control-plane", "worker")
		c.script(t, `tofu plan -detailed-exitcode; slipway rolling-update cluster --yes`).OK(t)
		h.Equal(t, "instances that are left", len(kept(before, c.instances(t, "control-plane", "worker"))), 5)
	})
	t.Run("add-ons", c.checkAddons)

	h.Step(t, "the control plane and a worker are replaced, with a change only rendered", func(t *testing.T) {
		h.OnlyInFull(t)
		c.render(t, "--set maxPods=77")
		controlPlane := c.instances(t, "control-plane")
		members := controlPlane[0].shell(t, etcdMemberIDs)
		c.terminate(t, append(controlPlane, c.instances(t, "worker")[0])...)
		c.validate(t)
		h.Equal(t, "the ConfigMap", c.Kubectl(t, "get", "configmap", "early", "-o", "jsonpath={.data.word}").OK(t), "kept")
		h.Equal(t, "etcd's members", c.instances(t, "control-plane")[0].shell(t, etcdMemberIDs), members)
		c.nodesMatchInstances(t)
		h.Equal(t, "the workers' room for pods", c.podCapacities(t), "110 110")
		h.Lacks(t, c.run(t, "get", "instances").OK(t), "NeedsUpdate")
	})
	h.Step(t, "the change is applied and rolled out", func(t *testing.T) {
		h.OnlyInFull(t)
		controlPlane, workers := c.instances(t, "control-plane"), c.instances(t, "worker")
		h.Contains(t, c.script(t, `tofu apply -auto-approve`).OK(t), "0 added, 2 changed, 0 destroyed")
		preview := c.run(t, "rolling-update", "cluster").OK(t)
		h.Contains(t, preview, workers[0].ID, workers[1].ID)
		c.script(t, `slipway rolling-update cluster --yes`).OK(t)
		h.Equal(t, "old workers that are left", len(kept(workers, c.instances(t, "worker"))), 0)
		h.Equal(t, "control planes that are left", len(kept(controlPlane, c.instances(t, "control-plane"))), 3)
		c.nodesMatchInstances(t)
		h.Equal(t, "the workers' room for pods", c.podCapacities(t), "77 77")
		c.validate(t, "--probe")
	})
	h.Step(t, "every volume is lost", func(t *testing.T) {
		h.OnlyInFull(t)
		c.checkLossOfEveryVolume(t, func() {
			c.awaitFailures(t, 3, "has none")
			c.run(t, "restore", "cluster", "--backup", "latest", "--yes").Fails(t, "terraform apply", "Nothing was changed")
			c.script(t, `tofu apply -auto-approve`).OK(t)
		})
	})

	t.Run("destroy", func(t *testing.T) {
		c.run(t, "delete", "cluster", "--yes").Fails(t, "terraform destroy")
		c.script(t, `tofu destroy -auto-approve && slipway delete cluster --name $NAME --state s3://$BUCKET --yes`).OK(t)
		h.Equal(t, "the account", c.snapshot(t).String(), empty.String())
		own, err := os.ReadFile(filepath.Join(c.folder, "team.tf"))
		h.Must(t, err)
		h.Equal(t, "the team's own file", string(own), h.Read(t, "examples/terraform/team.tf"))
	})
}

const etcdMemberIDs = "/opt/slipway/bin/etcdctl member list | cut -d, -f1,3 | sort"

// kept returns the instances of before that are still there.
func kept(before, now []listedInstance) []listedInstance {
	return slices.DeleteFunc(slices.Clone(before), func(old listedInstance) bool {
		return !slices.ContainsFunc(now, func(i listedInstance) bool { return i.ID == old.ID })
	})
}

func (c *live) podCapacities(t *testing.T) string {
	t.Helper()
	return c.Kubectl(t, "get", "nodes", "-l", "!node-role.kubernetes.io/control-plane", "-o", "jsonpath={.items[*].status.capacity.pods}").OK(t)
}

// checkAddons shows that the API accepts upstream's controllers, and that nodes work without them: the lab lacks their images.
func (c *live) checkAddons(t *testing.T) {
	const scheduled = `jsonpath={range .items[*]}{.metadata.name}={.status.currentNumberScheduled} {end}`
	h.Contains(t, c.Kubectl(t, "-n", "kube-system", "get", "daemonsets", "-o", scheduled).OK(t),
		"aws-cloud-controller-manager=3", "ebs-csi-controller=3", "ebs-csi-node=5")
	h.Contains(t, c.Kubectl(t, "get", "storageclasses").OK(t), "gp3 (default)")
	c.Kubectl(t, "auth", "can-i", "patch", "services", "--subresource=status", "--as=system:serviceaccount:kube-system:aws-cloud-controller-manager").OK(t)
	c.Kubectl(t, "auth", "can-i", "patch", "nodes", "--as=system:serviceaccount:kube-system:ebs-csi-node").Fails(t, "no")
	h.Contains(t, c.run(t, "validate", "cluster").Output(), "aws-cloud-controller-manager")
}
