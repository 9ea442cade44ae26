package aws

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/userdata"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/spec"
)

const (
	templateNameLimit = 128
	// userDataLimit is counted before base64.
	userDataLimit = 16384
)

// kopsRoles end the tags by which scripts that were written for kOps choose instances.
var kopsRoles = map[spec.GroupRole]string{spec.GroupControlPlane: "control-plane", spec.GroupNode: "node", spec.GroupBastion: "bastion"}

// groupKey is the key of a group's Auto Scaling group. Its launch template has the same name.
func (n names) groupKey(group spec.InstanceGroup) plan.Key {
	if group.Spec.Role == spec.GroupControlPlane {
		return plan.Key{Kind: kindGroup, Name: n.named(group.Metadata.Name + ".masters")}
	}
	return plan.Key{Kind: kindGroup, Name: n.named(group.Metadata.Name)}
}

func (n names) templateKey(group spec.InstanceGroup) plan.Key {
	return plan.Key{Kind: kindTemplate, Name: n.groupKey(group).Name}
}

// groupTags are on all that belongs to a group. The group's cloudLabels win over the maps.
func (d *design) groupTags(group spec.InstanceGroup, more ...map[string]string) map[string]string {
	return d.tags(d.groupKey(group).Name, append(more,
		map[string]string{"k8s.io/role/" + kopsRoles[group.Spec.Role]: "1"},
		group.Spec.CloudLabels,
		map[string]string{pull.TagGroup: group.Metadata.Name, pull.TagRole: roleTags[group.Spec.Role]})...)
}

// addTemplate puts the instances' tags into the template and not the group, so that they change at one instant with the rest.
func (d *design) addTemplate(group spec.InstanceGroup, access sshAccess) error {
	machine, inspected := d.facts.Compute.Machines[group.Metadata.Name]
	start, launched := d.launch.Starts[group.Metadata.Name]
	if !inspected || !launched && group.Spec.Role != spec.GroupBastion {
		return fmt.Errorf("internal error, please report it: group %s has no image or no start script", group.Metadata.Name)
	}
	plain, stored, err := userDataOf(group, start, access)
	if err != nil {
		return err
	}
	fields := d.instanceSettings(group, machine)
	fields["key_name"] = access.pair

	tags, instanceTags := d.groupTags(group), d.groupTags(group)
	var subnets []any
	for _, subnet := range d.Config.SubnetsOf(group) {
		subnets = append(subnets, d.subnetID(subnet))
	}
	revision := revisionOf(fields, plan.Fields{
		"user data": plain, "recipe": start.Recipe, "tags": tags, "subnets": subnets, "types": launchedTypes(group),
	})
	instanceTags[pull.TagRevision] = revision
	if start.Recipe != "" {
		instanceTags[pull.TagRecipe] = start.Recipe
	}
	if group.Spec.Role == spec.GroupControlPlane {
		instanceTags[pull.TagEtcdMember] = group.Metadata.Name
	}

	if override := group.Spec.SecurityGroupOverride; override != "" {
		instanceTags[tagOverride] = override
	}
	key := d.templateKey(group)
	// The description stands in for what is not compared, and for blocks that the spec has dropped.
	fields["description"], fields["user_data_digest"], fields["tags"] = "Slipway revision "+revision, digest(stored), tags
	inputs := plan.Fields{"name": d.uniqueName(key.Name, templateNameLimit), "user_data": stored, "_revision": revision}
	for i, tagged := range []plan.Fields{
		{"resource_type": "instance", "tags": instanceTags}, {"resource_type": "volume", "tags": tags}, {"resource_type": "network-interface", "tags": tags},
	} {
		nest(inputs, "tag_specifications."+strconv.Itoa(i), tagged)
	}
	d.add(plan.Resource{Key: key, Fields: fields, Inputs: inputs})
	return nil
}

// revisionOf leaves out what is not set, so that a release which knows a further setting replaces no instance.
func revisionOf(parts ...plan.Fields) string {
	var lines []string
	for _, fields := range parts {
		for name, value := range fields {
			members := []any{value}
			switch set := value.(type) {
			case []any:
				members = set
			case []string:
				members = nil
				for _, member := range set {
					members = append(members, member)
				}
			}
			for _, member := range members {
				text, _ := json.Marshal(member) // fields hold only text, numbers and keys
				if !slices.Contains([]string{`""`, "0", "false"}, string(text)) {
					lines = append(lines, name+"="+string(text))
				}
			}
		}
	}
	return digest(strings.Join(slices.Compact(slices.Sorted(slices.Values(lines))), "\n"))
}

func userDataOf(group spec.InstanceGroup, start cloud.Start, access sshAccess) (plain, stored string, err error) {
	instance := userdata.Instance{Script: start.Script, OwnerKeys: access.others}
	for _, part := range group.Spec.AdditionalUserData {
		instance.Parts = append(instance.Parts, userdata.Part(part))
	}
	if plain, err = instance.Render(); err != nil {
		return "", "", groupError(group, "additionalUserData", "%w", err)
	}
	stored, advice := plain, "set compressUserData to true, or move the content into fileAssets and hooks, which have no such limit"
	if group.Spec.CompressUserData && plain != "" {
		stored, advice = compressed(plain), "move the content into fileAssets and hooks, which have no such limit"
	}
	if len(stored) > userDataLimit {
		return "", "", groupError(group, "additionalUserData", "the user data has %d bytes with Slipway's own, and EC2 takes %d; %s", len(stored), userDataLimit, advice)
	}
	return plain, stored, nil
}

func compressed(text string) string {
	// Neither the level nor a buffer can fail.
	var out bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&out, gzip.BestCompression)
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return out.String()
}

func (d *design) instanceSettings(group spec.InstanceGroup, machine Machine) plan.Fields {
	g := group.Spec
	securityGroups := []any{d.securityGroupOf(group)}
	for _, id := range g.AdditionalSecurityGroups {
		securityGroups = append(securityGroups, id)
	}
	fields := plan.Fields{
		"image_id": machine.ImageID, "instance_type": group.InstanceType(), "ebs_optimized": g.RootVolumeOptimization,

		"iam_instance_profile.0.arn":  g.IAM.Profile,
		"iam_instance_profile.0.name": "",

		"metadata_options.0.http_endpoint":               "enabled",
		"metadata_options.0.http_tokens":                 g.InstanceMetadata.Tokens(),
		"metadata_options.0.http_put_response_hop_limit": g.InstanceMetadata.HopLimit(),
		// An account may turn this on by default, and EC2 then refuses tags with a slash.
		"metadata_options.0.instance_metadata_tags": "disabled",

		"network_interfaces.0.associate_public_ip_address": d.Config.HasPublicIP(group),
		"network_interfaces.0.delete_on_termination":       true,
		"network_interfaces.0.security_groups":             securityGroups,

		"monitoring.0.enabled":                               g.DetailedInstanceMonitoring,
		"placement.0.tenancy":                                g.Tenancy,
		"credit_specification.0.cpu_credits":                 "",
		"instance_market_options.0.market_type":              "",
		"instance_market_options.0.spot_options.0.max_price": "",
	}
	if g.IAM.Profile == "" {
		fields["iam_instance_profile.0.name"] = plan.Ref{Key: plan.Key{Kind: kindProfile, Name: d.roleKey(g.Role).Name}, Attr: "name"}
	}
	if machine.Burstable {
		fields["credit_specification.0.cpu_credits"] = g.CPUCredits
	}
	// With mixed instances, the group has the price.
	if g.MaxPrice != "" && g.MixedInstancesPolicy == nil {
		fields["instance_market_options.0.market_type"], fields["instance_market_options.0.spot_options.0.max_price"] = "spot", price(g.MaxPrice)
	}

	root := group.RootDisk()
	root.Device = machine.RootDevice
	disks := append(group.Disks(), root)
	slices.SortFunc(disks, func(a, b spec.Disk) int { return cmp.Compare(a.Device, b.Device) })
	for i, disk := range disks {
		nest(fields, "block_device_mappings."+strconv.Itoa(i), plan.Fields{
			"device_name":       disk.Device,
			"ebs.0.volume_type": disk.Type, "ebs.0.volume_size": disk.Size, "ebs.0.iops": disk.IOPS, "ebs.0.throughput": disk.Throughput,
			"ebs.0.encrypted": disk.Encrypted, "ebs.0.kms_key_id": d.keyARN(disk.Key), "ebs.0.delete_on_termination": disk.DeleteOnTermination,
		})
	}
	return fields
}

// keyARN returns the ARN of a KMS key that is given by its ID or alias, since Terraform takes nothing else.
func (d *design) keyARN(key string) string {
	if key == "" || strings.HasPrefix(key, "arn:") {
		return key
	}
	if !strings.HasPrefix(key, "alias/") {
		key = "key/" + strings.TrimPrefix(key, "key/")
	}
	return "arn:" + d.facts.Partition + ":kms:" + d.facts.Region + ":" + d.facts.Account + ":" + key
}

// price gives equal numbers the same text.
func price(text string) string {
	if number, err := strconv.ParseFloat(text, 64); err == nil {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return text
}

// Revisions returns the revision that each group would start instances with, by name. It makes no call.
func (p *Provider) Revisions(inspection *cloud.Inspection, launch cloud.Launch) (map[string]string, error) {
	d, err := designOf(inspection, launch)
	if err != nil {
		return nil, err
	}
	revisions := map[string]string{}
	for _, r := range d.resources {
		if r.Kind == kindTemplate {
			revisions[r.Fields.Map("tags")[pull.TagGroup]] = r.Inputs.String("_revision")
		}
	}
	return revisions, nil
}
