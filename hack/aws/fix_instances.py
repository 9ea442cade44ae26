"""Instances, launch templates and volumes as AWS has them."""

import base64
import copy
from typing import Any

from moto.core.responses import ActionResult
from moto.ec2.models import ec2_backends
from moto.ec2.models.instance_types import INSTANCE_TYPES
from moto.ec2.models.instances import Instance, InstanceBackend
from moto.ec2.models.launch_templates import LaunchTemplate, LaunchTemplateBackend
from moto.ec2.responses.launch_templates import LaunchTemplates
from moto.ec2.utils import convert_tag_spec, parse_user_data
from moto.iam.models import iam_backends

from calls import Call, Refusal
from patching import around, before

# AWS never has one of these to give.
SOLD_OUT = "x1e.32xlarge"


def find_profile(ec2: Any, wanted: dict[str, str]) -> Any:
    for profile in iam_backends[ec2.account_id]["aws"].instance_profiles.values():
        if profile.arn == wanted.get("Arn") or profile.name == wanted.get("Name"):
            return profile
    name = wanted.get("Arn") or wanted.get("Name")
    message = f"Value ({name}) for parameter iamInstanceProfile is invalid. Invalid IAM Instance Profile name"
    raise Refusal("InvalidParameterValue", message)


def check_launch(ec2: Any, data: dict[str, Any], instance_type: str | None) -> None:
    """Refuses launch template data that EC2 would."""
    image = ec2.amis.get(data.get("ImageId"))
    if not image:
        raise Refusal("InvalidAMIID.NotFound", f"The image id '[{data.get('ImageId')}]' does not exist")
    if instance_type not in INSTANCE_TYPES:
        raise Refusal("InvalidParameterValue", f"Invalid value '{instance_type}' for InstanceType.")
    if image.architecture not in INSTANCE_TYPES[instance_type]["ProcessorInfo"]["SupportedArchitectures"]:
        message = f"The architecture of {instance_type} does not match the '{image.architecture}' of the specified AMI."
        raise Refusal("InvalidParameterValue", message)
    if data.get("KeyName") and data["KeyName"] not in ec2.key_pairs:
        raise Refusal("InvalidKeyPair.NotFound", f"The key pair '{data['KeyName']}' does not exist")
    if data.get("IamInstanceProfile"):
        find_profile(ec2, data["IamInstanceProfile"])
    inner = [group for link in data.get("NetworkInterfaces", []) for group in link.get("Groups", [])]
    if data.get("NetworkInterfaces") and data.get("SecurityGroupIds"):
        message = "Network interfaces and an instance-level security groups may not be specified on the same request"
        raise Refusal("InvalidParameterCombination", message)
    for group in inner + data.get("SecurityGroupIds", []):
        if not ec2.get_security_group_from_id(group):
            raise Refusal("InvalidGroup.NotFound", f"The security group '{group}' does not exist")


@around(InstanceBackend)
def run_instances(original: Any, self: Any, image: str, count: int, user_data: Any, names: Any, **given: Any) -> Any:
    """moto takes only the image and some tags from a template."""
    data: dict[str, Any] = {}
    if template := given.get("launch_template"):
        if "LaunchTemplateId" in template:
            self.get_launch_template(template["LaunchTemplateId"])
        data = copy.deepcopy(self._get_template_from_args(template).data)
    for field, argument in (
        ("KeyName", "key_name"),
        ("SecurityGroupIds", "security_group_ids"),
        ("NetworkInterfaces", "nics"),
        ("MetadataOptions", "metadata_options"),
        ("BlockDeviceMappings", "block_device_mappings"),
        ("InstanceMarketOptions", "instance_market_options"),
    ):
        if value := given.get(argument) or data.get(field):
            given[argument] = data[field] = value
    data["ImageId"] = image or data.get("ImageId")
    if given["is_instance_type_default"]:
        given["instance_type"] = data.get("InstanceType", "m1.small")
    check_launch(self, data, given["instance_type"])
    if given["instance_type"] == SOLD_OUT:
        raise Refusal("InsufficientInstanceCapacity", f"We currently do not have sufficient {SOLD_OUT} capacity.", 500)

    # This spares moto's search of all offerings.
    given |= {"is_instance_type_default": True, "region_name": self.region_name}
    given["block_device_mappings"] = disks(self.amis[data["ImageId"]], given.get("block_device_mappings", []))
    tags, asked = convert_tag_spec(data.get("TagSpecifications", [])), given.get("tags", {})
    given["tags"] = {kind: tags.get(kind, {}) | asked.get(kind, {}) for kind in ("instance", "volume")}
    for link in given.get("nics", []):
        link.setdefault("DeviceIndex", 0)
        given["security_group_ids"] = [*given.get("security_group_ids", []), *link.pop("Groups", [])]
    reservation = original(self, data["ImageId"], count, user_data or data.get("UserData"), names, **given)

    own_profile = given.get("iam_instance_profile_name") or given.get("iam_instance_profile_arn")
    for instance in reservation.instances:
        instance.nics[0].delete_on_termination = True
        instance.nics[0].add_tags(tags.get("network-interface", {}))
        if data.get("IamInstanceProfile") and not own_profile:
            self.associate_iam_instance_profile(instance.id, find_profile(self, data["IamInstanceProfile"]).name)
    return reservation


def disks(image: Any, mappings: list[dict[str, Any]]) -> list[dict[str, Any]]:
    root = image.block_device_mappings[0]
    found = {root["DeviceName"]: root["Ebs"]}
    for mapping in mappings:
        if "Ebs" in mapping:
            name = mapping["DeviceName"]
            found[name] = found.get(name, {"DeleteOnTermination": True}) | mapping["Ebs"]
    # moto would ask for the IOPS that it does not pass on.
    return [
        {"DeviceName": name, "Ebs": disk | ({"VolumeType": "gp3"} if disk.get("VolumeType") in ("io1", "io2") else {})}
        for name, disk in found.items()
    ]


@around(Instance)
def terminate(original: Any, self: Any) -> Any:
    return copy.copy(self._state) if self.state == "terminated" else original(self)


@around(Instance)
def reboot(original: Any, self: Any) -> None:
    self.restarts = getattr(self, "restarts", 0) + 1
    original(self)


def _private_address(self: Any) -> Any:
    return None if self.state == "terminated" else self.nics[0].private_ip_address


Instance.private_ip_address = property(_private_address)


@before("ec2", "RunInstances", "CreateLaunchTemplate", "CreateLaunchTemplateVersion")
def limit_user_data(call: Call) -> None:
    if any(len(base64.b64decode(text)) > 16384 for text in call.values(r"(LaunchTemplateData\.)?UserData")):
        raise Refusal("InvalidUserData.Malformed", "User data is limited to 16384 bytes.")


@around(LaunchTemplateBackend)
def create_launch_template(original: Any, self: Any, name: str, description: str, data: Any, tags: Any) -> Any:
    """moto copies the template's own tags into its data."""
    data["TagSpecifications"] = [
        one for one in data.get("TagSpecifications", []) if one["ResourceType"] != "launch-template"
    ]
    return original(self, name, description, data, tags)


@around(LaunchTemplateBackend)
def describe_launch_templates(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
    for one in kwargs.get("template_ids") or []:
        self.get_launch_template(one)
    return original(self, *args, **kwargs)


@around(LaunchTemplateBackend)
def delete_launch_template(original: Any, self: Any, name: str, template_id: str) -> Any:
    if template_id:
        self.get_launch_template(template_id)
    return original(self, name, template_id)


LaunchTemplate.tags = property(lambda self: self.get_tags(), lambda self, _: None)


def template_of(response: Any) -> Any:
    if name := response._get_param("LaunchTemplateName"):
        return response.ec2_backend.get_launch_template_by_name(name)
    return response.ec2_backend.get_launch_template(response._get_param("LaunchTemplateId"))


@around(LaunchTemplates)
def create_launch_template_version(original: Any, self: Any) -> Any:
    data = self.params.setdefault("LaunchTemplateData", {})
    if "UserData" in data:
        data["UserData"] = parse_user_data(data["UserData"])
    if source := self._get_param("SourceVersion"):
        self.params["LaunchTemplateData"] = copy.deepcopy(template_of(self).get_version(source).data) | data
    return original(self)


@around(LaunchTemplates)
def modify_launch_template(_: Any, self: Any) -> Any:
    template = template_of(self)
    template.default_version_number = template.get_version(self._get_param("DefaultVersion", "$Default")).number
    numbers = {"DefaultVersionNumber": template.default_version_number, "LatestVersionNumber": len(template.versions)}
    names = {"LaunchTemplateId": template.id, "LaunchTemplateName": template.name}
    return ActionResult({"LaunchTemplate": names | numbers})


@before("ec2", "AttachVolume")
def attach_once_and_in_the_zone(call: Call) -> None:
    ec2 = ec2_backends[call.account][call.region]
    volume, instance = ec2.volumes.get(call.params["VolumeId"]), ec2.get_instance_by_id(call.params["InstanceId"])
    if not volume or not instance:
        return
    if instance.state not in ("running", "stopped"):
        raise Refusal("IncorrectState", f"Instance '{instance.id}' is not 'running'.")
    if volume.attachment:
        raise Refusal("VolumeInUse", f"{volume.id} is already attached to an instance")
    if volume.zone.name != instance._placement.zone:
        message = f"The volume '{volume.id}' is not in the same availability zone as instance '{instance.id}'"
        raise Refusal("InvalidVolume.ZoneMismatch", message)
    if call.params["Device"] in instance.block_device_mapping:
        raise Refusal("InvalidParameterValue", f"Attachment point {call.params['Device']} is already in use")


@before("ec2", "DetachVolume")
def detach_from_any_instance(call: Call) -> None:
    if volume := ec2_backends[call.account][call.region].volumes.get(call.params["VolumeId"]):
        if not volume.attachment:
            raise Refusal("IncorrectState", f"Volume '{volume.id}' is in the 'available' state.")
        call.params.setdefault("InstanceId", volume.attachment.instance.id)


@before("ec2", "CreateVolume")
def check_zone(call: Call) -> None:
    zone = call.params.get("AvailabilityZone")
    if not ec2_backends[call.account][call.region].get_zone_by_name(zone):
        raise Refusal("InvalidZone.NotFound", f"The zone '{zone}' does not exist.")
    if call.params.get("VolumeType") == "gp3":
        call.params.setdefault("Throughput", "125")
