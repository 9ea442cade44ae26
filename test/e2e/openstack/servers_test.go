//go:build e2e && linux

package openstack

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/imagedata"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/spec"
	h "github.com/slipway/slipway/test/e2e/harness"
)

func TestServersFollowTheSpec(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	extra := post(t, f.Neutron, "security-groups", "security_group", object{"name": "monitoring"}).text("id")
	before := f.snapshot(t)

	f.addGroup("nodes", spec.GroupNode, 1)
	f.Config.SSHCredentials = append(f.Config.SSHCredentials, spec.SSHCredential{Spec: spec.SSHCredentialSpec{PublicKey: fleetKey(t)}})
	f.spec().CloudLabels = map[string]string{"team": "a", "k8s.io/role": "x", "short lived": "1"}
	f.spec().CloudConfig.OpenStack.Metadata.ConfigDrive = true
	f.spec().CloudConfig.OpenStack.BlockStorage.OverrideVolumeZone = mainZone
	f.etcd().VolumeType = otherVolumeType
	f.group("cp").Zones = []string{secondZone}
	nodes := f.group("nodes")
	nodes.MachineType, nodes.RootVolumeType, nodes.CloudLabels = tinyFlavor, otherVolumeType, map[string]string{"team": "b"}
	nodes.AdditionalSecurityGroups = []string{"monitoring"}
	nodes.AdditionalUserData = []spec.UserData{{Name: "a.sh", Type: "text/x-shellscript", Content: "#!/bin/sh\necho \"$(date)\"\n"}}
	f.annotate("nodes", "osVolumeBoot", "true", "serverGroupAffinity", "soft-affinity", "serverGroupName", "shared",
		"allowedAddressPair/0", "10.9.0.0/24", "allowedAddressPair/1", "10.8.0.1,fa:16:3e:00:00:01")
	built := f.update(t)
	cp, node := serverIn(t, built, "cp-1"), serverIn(t, built, "nodes-1")
	bootVolume := sortedTexts(f.readServer(t, node.ID).list("os-extended-volumes:volumes_attached"), "id")

	h.Step(t, "servers", func(t *testing.T) {
		server := f.readServer(t, cp.ID)
		h.Equal(t, "the name", server.text("name"), "cp-1."+fleetName)
		h.Equal(t, "the zone", server.text("OS-EXT-AZ:availability_zone"), secondZone)
		h.Equal(t, "the flavor", server.text("flavor", "original_name"), smallFlavor)
		h.Equal(t, "the image", server.text("image", "id"), sortedTexts(listAll(t, f.Glance, "images?name="+inertImage, "images"), "id"))
		h.Equal(t, "the config drive", server.text("config_drive"), "True")
		h.Equal(t, "the labels", server.text("metadata", "team")+server.text("metadata", "k8s.io_role"), "ax")
		h.Equal(t, "the group's label", f.readServer(t, node.ID).text("metadata", "team"), "b")
		h.Equal(t, "the report", fmt.Sprintln(cp.State, cp.Zone, cp.Size, cp.ProviderID), fmt.Sprintln(cloud.Running, secondZone, smallFlavor, "openstack:///"+cp.ID))
		pair := send(t, f.Nova, http.MethodGet, "os-keypairs/"+server.text("key_name"), nil)
		h.Equal(t, "the key", pair.text("keypair", "public_key"), f.Config.PublicKeys()[0])
		userData, err := base64.StdEncoding.DecodeString(f.readServer(t, node.ID).text("OS-EXT-SRV-ATTR:user_data"))
		h.Must(t, err)
		h.Contains(t, string(userData), f.LoginKey, f.Config.PublicKeys()[1], "hostname: nodes-1", nodes.AdditionalUserData[0].Content)

		var groups []string
		for _, group := range listAll(t, f.Nova, "os-server-groups", "server_groups") {
			groups = append(groups, group.text("name")+" "+group.text("policy")+" "+group.text("members"))
		}
		h.Contains(t, strings.Join(groups, "\n"),
			fmt.Sprintf("%s-cp.%s anti-affinity [%s]", fleetName, f.ClusterID, cp.ID),
			fmt.Sprintf("%s-shared.%s soft-affinity [%s]", fleetName, f.ClusterID, node.ID))
	})
	h.Step(t, "ports and volumes", func(t *testing.T) {
		port := f.readPort(t, node)
		h.Equal(t, "the address", sortedTexts(port.list("fixed_ips"), "ip_address"), node.Address.String())
		h.Equal(t, "the pairs", sortedTexts(port.list("allowed_address_pairs"), "ip_address"), "10.8.0.1 10.9.0.0/24")
		h.Contains(t, sortedTexts(port.list("allowed_address_pairs"), "mac_address"), "fa:16:3e:00:00:01", port.text("mac_address"))
		h.Contains(t, port.text("security_groups"), extra)
		describe := func(v object) string {
			return fmt.Sprintln(v.text("size"), v.text("volume_type"), v.text("availability_zone"), sortedTexts(v.list("attachments"), "server_id"))
		}
		h.Equal(t, "the etcd volume", describe(f.readVolume(t, cp.EtcdVolume.ID)), fmt.Sprintln(2, otherVolumeType, mainZone, cp.ID))
		h.Equal(t, "the boot volume", describe(f.readVolume(t, bootVolume)), fmt.Sprintln(inertMinDisk, otherVolumeType, mainZone, node.ID))
		h.Equal(t, "goes with its server", sortedTexts(f.readServer(t, node.ID).list("os-extended-volumes:volumes_attached"), "delete_on_termination"), "true")
	})
	h.Step(t, "a colleague has nothing to write", func(t *testing.T) {
		colleague := *f
		colleague.user = f.newOperator(t).with("OS_AUTH_URL=" + f.front.AuthURL())
		for _, server := range colleague.updateWritesNothing(t).Servers {
			h.Equal(t, "what is outdated", outdatedFields(server), "")
		}
	})
	h.Step(t, "changes in place", func(t *testing.T) {
		send(t, f.Nova, http.MethodPost, "servers/"+cp.ID+"/metadata", object{"metadata": object{"theirs": "stays"}})
		f.spec().CloudLabels = map[string]string{"team": "c"}
		f.etcd().VolumeSize, nodes.AdditionalSecurityGroups = 3, nil
		f.annotate("nodes", "allowedAddressPair/0", "10.7.0.1", "allowedAddressPair/1", "")
		h.Equal(t, "what is outdated", outdatedFields(serverIn(t, f.update(t), "nodes-1")), "")
		port, volume, metadata := f.readPort(t, node), f.readVolume(t, cp.EtcdVolume.ID), f.readServer(t, cp.ID).child("metadata")
		h.Equal(t, "the pairs", sortedTexts(port.list("allowed_address_pairs"), "ip_address"), "10.7.0.1")
		h.Lacks(t, port.text("security_groups"), extra)
		h.Equal(t, "the volume", volume.text("size")+volume.text("metadata", "team")+volume.text("metadata", "short lived"), "3c")
		h.Equal(t, "the metadata", metadata.text("team")+metadata.text("short lived")+metadata.text("k8s.io_role")+metadata.text("theirs"), "cstays")
	})
	h.Step(t, "other changes delete nothing", func(t *testing.T) {
		f.Config.SSHCredentials = []spec.SSHCredential{{Spec: spec.SSHCredentialSpec{PublicKey: fleetKey(t)}}}
		f.group("cp").MachineType, f.group("cp").Zones = mediumFlavor, []string{thirdZone}
		f.etcd().VolumeSize, f.etcd().VolumeType = 1, defaultVolumeType
		nodes.Image = bootableImage
		f.annotate("nodes", "osVolumeSize", "12")
		survey := f.updateWritesNothing(t)
		h.Contains(t, strings.Join(survey.Warnings, "\n"), "keeps its 3 GiB", "keeps its type "+otherVolumeType)
		h.Equal(t, "the control plane", outdatedFields(serverIn(t, survey, "cp-1")), "key pair, machineType, user data, zone")
		h.Equal(t, "the node", outdatedFields(serverIn(t, survey, "nodes-1")), "boot volume, image, key pair, user data")
		nodes.Image = inertImage
		f.annotate("nodes", "serverGroupAffinity", "affinity")
		h.Contains(t, outdatedFields(serverIn(t, f.update(t), "nodes-1")), "server group")
	})
	h.Step(t, "replacements keep address and data", func(t *testing.T) {
		f.front.Reset()
		f.retire(t, cp)
		var steps []string
		for _, write := range f.front.Writes() {
			steps = append(steps, write.Method+" "+write.Path[strings.LastIndex(write.Path, "/")+1:]+write.Body)
		}
		h.Equal(t, "the steps", strings.Join(slices.Compact(steps), "; "), `POST action{"os-stop":null}; DELETE `+cp.EtcdVolume.ID+"; DELETE "+cp.ID)
		h.Equal(t, "the volume", f.readVolume(t, cp.EtcdVolume.ID).text("status"), "available")
		f.retire(t, cp)
		f.retire(t, node)
		survey := f.update(t)
		for _, old := range []cloud.Server{cp, node} {
			now := serverIn(t, survey, old.Name)
			if now.ID == old.ID || now.Address != old.Address || len(now.Outdated) > 0 {
				t.Errorf("%+v replaced %+v", now, old)
			}
		}
		h.Equal(t, "who has the volume", sortedTexts(f.readVolume(t, cp.EtcdVolume.ID).list("attachments"), "server_id"), serverIn(t, survey, "cp-1").ID)
		now := f.snapshot(t)
		h.Equal(t, "the volumes' sizes", sortedTexts(now["volumes"], "size"), "12 3")
		h.Equal(t, "the policies", sortedTexts(now["server_groups"], "policy"), "affinity anti-affinity")
		h.Equal(t, "the keys", sortedTexts(now["keypairs"], "public_key"), f.Config.PublicKeys()[0])
	})
	f.destroy(t)
	f.snapshot(t).sameAs(t, before)
}

func TestServerInErrorIsReplaced(t *testing.T) {
	t.Parallel()
	h.OnlyInFull(t)
	f := newFleet(t)
	f.group("cp").MachineType = unschedulableFlavor
	f.annotate("cp", "osVolumeBoot", "true")
	_, err := f.tryUpdate(t.Context(), f.provider(t))
	h.Contains(t, fmt.Sprint(err), "server cp-1", "No valid host", "run the command again")
	failed := serverIn(t, f.survey(t), "cp-1")
	h.Equal(t, "the state", failed.State, cloud.Failed)

	f.group("cp").MachineType = smallFlavor
	server := serverIn(t, f.update(t), "cp-1")
	now := f.snapshot(t)
	h.Equal(t, "the servers", sortedTexts(now["servers"], "id"), server.ID)
	h.Equal(t, "the volumes", sortedTexts(now["volumes"], "status"), "in-use in-use")
	h.Equal(t, "the etcd volume", server.EtcdVolume.ID, failed.EtcdVolume.ID)

	// One that has run is left for lifecycle to drain.
	f.act(t, server, object{"os-resetState": object{"state": "error"}}, "ERROR")
	broken := serverIn(t, f.updateWritesNothing(t), "cp-1")
	h.Equal(t, "the report", fmt.Sprintln(broken.ID, broken.State, outdatedFields(broken)), fmt.Sprintln(server.ID, cloud.Failed, "state"))
	f.retire(t, broken)
	h.Equal(t, "the volumes", sortedTexts(listAll(t, f.Cinder, "volumes/detail", "volumes"), "id"), server.EtcdVolume.ID)
}

func TestWrongChoicesAreRefusedTogether(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	for _, name := range []string{"small", "cramped", "unset", "twins", "long"} {
		f.addGroup(name, spec.GroupNode, 1)
	}
	twins := []string{f.upload(t, "twin"), f.upload(t, "twin")}
	cp := f.group("cp")
	cp.Image, cp.MachineType, cp.Zones, cp.AdditionalSecurityGroups = "inertt", "huge", []string{"mars"}, []string{"none"}
	f.etcd().VolumeType, f.spec().SSHKeyName = "slow", "mine"
	f.spec().CloudConfig.OpenStack.BlockStorage.OverrideVolumeZone = secondZone
	f.group("small").MachineType, f.group("unset").Image, f.group("twins").Image = tinyFlavor, "", "twin"
	f.group("long").AdditionalUserData = []spec.UserData{{Name: "a", Type: "text/x-shellscript", Content: strings.Repeat("x", 49000)}}
	f.annotate("cramped", "osVolumeBoot", "true", "osVolumeSize", "1", "serverGroupName", "one", "serverGroupAffinity", "affinity")
	f.annotate("long", "serverGroupName", "one", "serverGroupAffinity", "anti-affinity")
	f.refuses(t,
		`cp: spec.image: there is no image "inertt"; did you mean "inert"? choose from: `, bootableImage,
		`there is no flavor "huge"; choose from: `, mediumFlavor,
		`there is no available zone "mars"; choose from: nova, zone-b, zone-c`,
		`there is no security group "none"; choose from: default`,
		`there is no volume type "slow"; choose from: `, otherVolumeType,
		`there is no volume zone "zone-b"; choose from: nova`,
		`spec.sshKeyName: there is no key pair`,
		`small: spec.machineType: the flavor "m1.tiny" has`,
		`cramped: osVolumeSize: the image "inert" does not fit in 1 GiB; give at least 5`,
		`unset: spec.image is not set; choose from: `,
		`more than one image is called "twin"`, twins[0], twins[1],
		`long: spec.additionalUserData: with Slipway's own`,
		`ask for both affinity and anti-affinity`)
}

// upload makes an image of the project's own, which boots nothing.
func (f *fleet) upload(t *testing.T, name string) (id string) {
	t.Helper()
	id = send(t, f.Glance, http.MethodPost, "images", object{"name": name, "disk_format": "raw", "container_format": "bare"}).text("id")
	h.Must(t, imagedata.Upload(t.Context(), f.Glance, id, strings.NewReader("nothing")).ExtractErr())
	return id
}
