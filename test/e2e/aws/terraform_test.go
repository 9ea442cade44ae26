//go:build e2e && linux

package aws

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/terraform"
	h "github.com/slipway/slipway/test/e2e/harness"
	"github.com/slipway/slipway/test/lab/awsproxy"
)

// privateKey finds the start of a key within JSON.
var privateKey = regexp.MustCompile(`BEGIN [A-Z ]*PRIVATE KEY-----\\n([^\\]{40})`)

// newOrchard has stored testdata/terraform/cluster.yaml, and has the team's file in its folder.
func newOrchard(t *testing.T) *workspace {
	t.Helper()
	w := newWorkspace(t, "orchard.example.com", string(answer(os.ReadFile("testdata/terraform/cluster.yaml"))(t)))
	w.write(t, "team.tf", string(answer(os.ReadFile("testdata/terraform/team.tf"))(t)))
	w.store(t)
	w.addSSHKey(t)
	return w
}

// objects returns the content of the bucket's objects whose key has a part, by key.
func (w *workspace) objects(t *testing.T, part string) map[string]string {
	t.Helper()
	objects := map[string]string{}
	for _, o := range answer(w.S3.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: &w.Bucket}))(t).Contents {
		if strings.Contains(*o.Key, part) {
			body := answer(w.S3.GetObject(t.Context(), &s3.GetObjectInput{Bucket: &w.Bucket, Key: o.Key}))(t).Body
			objects[*o.Key] = string(answer(io.ReadAll(body))(t))
			body.Close()
		}
	}
	return objects
}

func TestRenderingWritesOnlyItsOwnFiles(t *testing.T) {
	t.Parallel()
	w := newOrchard(t)
	w.write(t, "data/notes.txt", "the team's")
	theirs, empty := w.files(t), w.snapshot(t)

	w.write(t, terraform.FileName, "# from kOps\n")
	w.render(t).Fails(t, "lacks this cluster's ID", "another --out")
	h.Equal(t, "another tool's file", w.files(t)[terraform.FileName], "# from kOps\n")
	h.Must(t, os.Remove(filepath.Join(w.folder, terraform.FileName)))

	w.render(t).OK(t)
	first := w.files(t)
	h.Equal(t, "the account", w.snapshot(t).String(), empty.String())
	h.Equal(t, "objects that machines follow", len(w.objects(t, "/"+string(pull.Current)+"/")), 0)
	for path, content := range theirs {
		h.Equal(t, path, first[path], content)
	}
	w.tofu(t, "fmt", "-check", "-diff").OK(t)

	t.Run("no secret", func(t *testing.T) {
		var keys []string
		for _, content := range w.objects(t, "/"+string(pull.ControlPlane)+"/") {
			for _, match := range privateKey.FindAllStringSubmatch(content, -1) {
				keys = append(keys, match[1])
			}
		}
		if len(keys) == 0 {
			t.Fatal("the bucket has no key to look for")
		}
		for _, content := range first {
			h.Lacks(t, content, append(keys, "PRIVATE KEY", w.Secret)...)
		}
	})
	t.Run("the same again", func(t *testing.T) {
		again := *w
		var front *awsproxy.Front
		again.account, front = w.behind(t, awsproxy.Options{PageSize: 5})
		h.Contains(t, again.render(t).OK(t), "up to date")
		h.Equal(t, "writes", fmt.Sprint(front.Writes()), "[]")
		again.folder = t.TempDir()
		for path, content := range theirs {
			again.write(t, path, content)
		}
		again.render(t).OK(t)
		h.Equal(t, "a second folder is the same", maps.Equal(again.files(t), first), true)
	})
	t.Run("another cluster of that name", func(t *testing.T) {
		other := newOrchard(t)
		other.folder = w.folder
		other.render(t).Fails(t, "is of another cluster")
		h.Equal(t, "the folder is the same", maps.Equal(w.files(t), first), true)
	})
}

func TestTerraformKeepsTheCluster(t *testing.T) {
	h.OnlyInFull(t)
	t.Parallel()
	w := newOrchard(t)
	empty := w.snapshot(t)
	const nodes = "nodes-orchard-example-com"

	h.Step(t, "apply", func(t *testing.T) {
		w.render(t).OK(t)
		w.tofu(t, "init").OK(t)
		h.Lacks(t, w.tofu(t, "apply", "-auto-approve").OK(t), "Warning")
		h.Equal(t, "instances", len(w.snapshot(t).of("instance")), 5)
	})
	t.Run("outputs", w.checkOutputs)
	t.Run("users' text stays text", func(t *testing.T) {
		h.Equal(t, "the label", w.snapshot(t).of("vpc")[0].Tags["team"], "fruit: apples + pears // 1")
		attribute := answer(w.EC2.DescribeInstanceAttribute(t.Context(),
			&ec2.DescribeInstanceAttributeInput{InstanceId: &w.instancesOf(t, "nodes")[0].ID, Attribute: "userData"}))(t)
		h.Equal(t, "the user data", string(answer(base64.StdEncoding.DecodeString(*attribute.UserData.Value))(t)),
			w.files(t)["data/aws_launch_template_nodes.orchard.example.com_user_data"])
	})
	t.Run("a repeated plan is empty, whatever an autoscaler does", func(t *testing.T) {
		group := w.instancesOf(t, "nodes")[0].Tags["aws:autoscaling:groupName"]
		answer(w.AutoScaling.SetDesiredCapacity(t.Context(), &autoscaling.SetDesiredCapacityInput{AutoScalingGroupName: &group, DesiredCapacity: new(int32(3))}))(t)
		h.Contains(t, w.render(t).OK(t), "up to date")
		h.Equal(t, "the plan", w.plan(t), "")
	})
	t.Run("direct commands leave it alone", func(t *testing.T) {
		direct := *w
		var front *awsproxy.Front
		direct.account, front = w.behind(t, awsproxy.Options{})
		direct.run(t, "update", "cluster", "--yes").Fails(t, "belong to Terraform")
		direct.run(t, "delete", "cluster", "--yes").Fails(t, "terraform destroy")
		h.Equal(t, "writes but for the lock", fmt.Sprint(slices.DeleteFunc(front.Writes(), func(r awsproxy.Request) bool { return r.Service == awsproxy.S3 })), "[]")
	})
	for _, change := range []struct{ from, to, plan string }{
		{"maxSize: 4", "maxSize: 6", "update aws_autoscaling_group." + nodes + " max_size"},
		{"[192.0.2.0/24]", "[192.0.2.0/24, 203.0.113.0/24]", "create aws_vpc_security_group_ingress_rule.from-203-0-113-0--24-tcp-443to443-api-elb-orchard-example-com"},
		{"maxPods: 110", "maxPods: 50", "update aws_autoscaling_group." + nodes + " launch_template\nupdate aws_launch_template." + nodes + " description tag_specifications user_data"},
	} {
		t.Run(change.to, func(t *testing.T) {
			account, read := w.snapshot(t), w.readByMachines(t)
			w.store(t, change.from, change.to)
			w.render(t).OK(t)
			h.Equal(t, "the account", w.snapshot(t).String(), account.String())
			now := w.readByMachines(t)
			for key, content := range read {
				h.Equal(t, key+" is as it was", now[key] == content, true)
			}
			h.Equal(t, "the plan", w.plan(t, "-refresh=false"), change.plan)
			w.store(t, change.to, change.from)
		})
	}
	t.Run("a change takes effect at apply", func(t *testing.T) {
		w.store(t, "machineType: t3.large", "machineType: t3.xlarge")
		w.render(t).OK(t)
		h.Lacks(t, w.run(t, "get", "instances").OK(t), "NeedsUpdate")
		h.Contains(t, w.tofu(t, "apply", "-auto-approve").OK(t), "0 added, 2 changed, 0 destroyed")
		h.Equal(t, "outdated instances", strings.Count(w.run(t, "get", "instances").OK(t), "NeedsUpdate"), 3)
	})
	t.Run("destroy", func(t *testing.T) {
		left := w.actAsControllers(t)
		w.tofu(t, "destroy", "-auto-approve", "-target", "aws_autoscaling_group."+nodes, "-target", "aws_autoscaling_group.spot-orchard-example-com",
			"-target", "aws_autoscaling_group.bastions-orchard-example-com", "-target", "aws_autoscaling_group.master-a-masters-orchard-example-com").OK(t)
		// Terraform would now wait in vain for the subnets that the controllers' balancers are in.
		before := w.snapshot(t)
		w.run(t, "delete", "cluster", "--yes").Fails(t, "Terraform still has", "terraform destroy")
		h.Equal(t, "what Slipway deleted", before.without(w.snapshot(t)).String(), left.made.String())
		w.tofu(t, "destroy", "-auto-approve").OK(t)
		h.Contains(t, w.run(t, "delete", "cluster", "--yes", "--delete-backups").Output(), left.volume)
		h.Equal(t, "what is left", w.snapshot(t).without(empty).counts(), "ebs_volume=1")
		h.Equal(t, "objects", fmt.Sprint(slices.Collect(maps.Keys(w.objects(t, "")))), "[]")
	})
}

func (w *workspace) instancesOf(t *testing.T, group string) snapshot {
	t.Helper()
	return slices.DeleteFunc(w.snapshot(t).of("instance"), func(th thing) bool { return th.Tags[pull.TagGroup] != group })
}

func (w *workspace) readByMachines(t *testing.T) map[string]string {
	t.Helper()
	all := map[string]string{}
	for _, area := range []pull.Area{pull.Current, pull.Workers, pull.ControlPlane} {
		objects := w.objects(t, "/"+string(area)+"/")
		if len(objects) == 0 {
			t.Fatalf("the bucket has nothing in %s", area)
		}
		maps.Copy(all, objects)
	}
	return all
}

// checkOutputs holds each output against what the account has under kOps's name for it.
func (w *workspace) checkOutputs(t *testing.T) {
	things := w.snapshot(t)
	find := func(kind, key string) thing {
		i := slices.IndexFunc(things, func(th thing) bool { return th.Kind == kind && th.Tags[pull.TagKey] == key })
		if i < 0 {
			t.Fatalf("there is no %s %s", kind, key)
		}
		return things[i]
	}
	ids := func(kind string, parts ...string) (found []string) {
		for _, part := range parts {
			found = append(found, find(kind, part+"."+w.name).ID)
		}
		return found
	}
	want := map[string]any{
		"cluster_name": w.name, "region": "the team's us-east-1",
		"vpc_id": find("vpc", w.name).ID, "vpc_cidr_block": "10.30.0.0/16", "vpc_ipv6_cidr_block": "",
		"node_subnet_ids":               ids("subnet", "private-a", "private-b"),
		"route_table_public_id":         find("route_table", w.name).ID,
		"master_security_group_ids":     ids("security_group", "masters"),
		"node_security_group_ids":       ids("security_group", "nodes"),
		"bastion_security_group_ids":    ids("security_group", "bastion"),
		"master_autoscaling_group_ids":  ids("autoscaling_group", "master-a.masters"),
		"node_autoscaling_group_ids":    ids("autoscaling_group", "nodes", "spot"),
		"bastion_autoscaling_group_ids": ids("autoscaling_group", "bastions"),
	}
	for _, subnet := range []string{"private-a", "private-b", "utility-a", "utility-b"} {
		want["subnet_"+subnet+"_id"] = ids("subnet", subnet)[0]
	}
	for _, zone := range []string{zoneA, zoneB} {
		want["route_table_private-"+zone+"_id"] = ids("route_table", "private-"+zone)[0]
	}
	for _, word := range []string{"masters", "nodes", "bastions"} {
		role := find("iam_role", word+"."+w.name)
		want[word+"_role_arn"], want[word+"_role_name"] = role.ID, role.Name
	}
	var outputs map[string]struct{ Value any }
	h.Must(t, json.Unmarshal([]byte(w.tofu(t, "output", "-json").OK(t)), &outputs))
	h.Equal(t, "the outputs", fmt.Sprint(slices.Sorted(maps.Keys(outputs))), fmt.Sprint(slices.Sorted(maps.Keys(want))))
	for name, value := range want {
		h.Equal(t, name, fmt.Sprint(outputs[name].Value), fmt.Sprint(value))
	}
}
