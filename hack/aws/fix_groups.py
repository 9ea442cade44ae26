"""Auto Scaling as AWS has it, but at once."""

import uuid
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from moto.autoscaling.models import AutoScalingBackend, FakeAutoScalingGroup, InstanceState, autoscaling_backends
from moto.autoscaling.responses import AutoScalingResponse
from moto.core.responses import ActionResult, EmptyResult
from moto.ec2.models import ec2_backends
from moto.elbv2.models import elbv2_backends

import lists
from calls import Call, Refusal
from fix_instances import check_launch, find_profile
from patching import around, before

GROUP_TAG = "aws:autoscaling:groupName"
# What moto forgets of a request, and the attribute from which it would answer.
SETTINGS = {
    "MaxInstanceLifetime": "max_instance_lifetime",
    "CapacityRebalance": "capacity_rebalance",
    "DefaultCooldown": "default_cooldown",
    "DefaultInstanceWarmup": "default_instance_warmup",
    "HealthCheckGracePeriod": "health_check_grace_period",
    "TerminationPolicies": "termination_policies",
}
DISTRIBUTION = {
    "OnDemandAllocationStrategy": "prioritized",
    "OnDemandBaseCapacity": 0,
    "OnDemandPercentageAboveBaseCapacity": 100,
    "SpotAllocationStrategy": "lowest-price",
}


def invalid(message: str) -> Refusal:
    return Refusal("ValidationError", message)


def profile_key(name: str) -> str:
    """A security group may have a profile's name."""
    return "instance-profile/" + name


def groups(call: Call) -> Any:
    return autoscaling_backends[call.account][call.region].autoscaling_groups


def named_group(call: Call) -> Any:
    name = call.params["AutoScalingGroupName"]
    if name not in groups(call):
        raise invalid(f"AutoScalingGroup name not found - AutoScalingGroup '{name}' not found")
    return groups(call)[name]


@around(FakeAutoScalingGroup)
def replace_autoscaling_group_instances(_: Any, self: Any, count: int, tags: dict[str, str]) -> None:
    if "Launch" in self._suspended_processes:
        return
    for _ in range(count):
        activity = {"ActivityId": str(uuid.uuid4()), "AutoScalingGroupName": self.name, "Progress": 100}
        activity |= {"StartTime": datetime.now(UTC), "Cause": "The desired and the actual capacity differed."}
        try:
            instance = launch(self, tags)
            activity |= {"StatusCode": "Successful", "Description": f"Launching a new EC2 instance: {instance.id}"}
        except Exception as failure:
            reason = f"{getattr(failure, 'message', failure)} Launching EC2 instance failed."
            activity |= {"StatusCode": "Failed", "StatusMessage": reason}
            activity |= {"Description": f"Launching a new EC2 instance.  Status Reason: {reason}"}
        self.__dict__.setdefault("activities", []).insert(0, activity)


def launch(group: Any, tags: dict[str, str]) -> Any:
    ec2, template = group.ec2_backend, group.ec2_launch_template
    version = template.get_version(group.launch_template_version)
    crowd = Counter(state.availability_zone for state in group.instance_states)
    subnets = [ec2.get_subnet(one) for one in group.vpc_zone_identifier.split(",")]
    instance_type, spot = version.instance_type, False
    if policy := group.mixed_instances_policy:
        instance_type = (policy["LaunchTemplate"]["Overrides"] or [{}])[0].get("InstanceType", instance_type)
        share = policy["InstancesDistribution"]
        above = len(group.instance_states) + 1 - share["OnDemandBaseCapacity"]
        on_demand = sum(not state.instance.lifecycle for state in group.instance_states) - share["OnDemandBaseCapacity"]
        spot = above > 0 and on_demand * 100 >= above * share["OnDemandPercentageAboveBaseCapacity"]
    instance = ec2.run_instances(
        None,
        1,
        None,
        [],
        instance_type=instance_type,
        is_instance_type_default=False,
        tags={"instance": tags | {GROUP_TAG: group.name}},
        launch_template={"LaunchTemplateId": template.id, "Version": version.number},
        subnet_id=min(subnets, key=lambda subnet: crowd[subnet.availability_zone]).id,
        associate_public_ip=None,
        instance_market_options=spot,
    ).instances[0]
    instance.autoscaling_group = group
    instance.launched_from = {"LaunchTemplateId": template.id, "LaunchTemplateName": template.name}
    instance.launched_from["Version"] = str(version.number)
    state = InstanceState(instance, protected_from_scale_in=group.new_instances_protected_from_scale_in)
    state.availability_zone = instance._placement.zone
    group.instance_states.append(state)
    return instance


InstanceState.launch_template = property(lambda self: getattr(self.instance, "launched_from", None))
plain_template = FakeAutoScalingGroup.launch_template.fget
FakeAutoScalingGroup.launch_template = property(
    lambda self: None if self.mixed_instances_policy else plain_template(self)
)


@around(FakeAutoScalingGroup)
def set_desired_capacity(original: Any, self: Any, capacity: int | None) -> None:
    policy = self.mixed_instances_policy
    if policy:
        share = policy["InstancesDistribution"] = DISTRIBUTION | policy.get("InstancesDistribution", {})
        if share["SpotAllocationStrategy"] == "lowest-price":
            share.setdefault("SpotInstancePools", 2)
    self.desired_capacity = self.min_size if capacity is None else capacity
    # moto's own count of mixed instances loses some to rounding.
    missing = self.desired_capacity - len(self.active_instances())
    self.replace_autoscaling_group_instances(missing, self.get_propagated_tags())
    for state in [one for one in self.active_instances() if not one.protected_from_scale_in][: max(0, -missing)]:
        self.ec2_backend.terminate_instances([state.instance_id])
        self.instance_states.remove(state)
    if self.name in self.autoscaling_backend.autoscaling_groups:
        self.autoscaling_backend.update_attached_elbs(self.name)
        self.autoscaling_backend.update_attached_target_groups(self.name)


@around(FakeAutoScalingGroup)
def update(original: Any, self: Any, **given: Any) -> None:
    if not given["launch_template"] and not given["mixed_instances_policy"] and self.mixed_instances_policy:
        given["mixed_instances_policy"] = self.mixed_instances_policy
        self.mixed_instances_policy["LaunchTemplate"]["LaunchTemplateSpecification"].pop("LaunchTemplateName", None)
    if given["desired_capacity"] is None:
        low, high = (getattr(self, end) if given[end] is None else given[end] for end in ("min_size", "max_size"))
        given["desired_capacity"] = min(max(self.desired_capacity, low), high)
    original(self, **given)


@around(AutoScalingBackend)
def update_attached_target_groups(_: Any, self: Any, name: str) -> None:
    group = self.autoscaling_groups[name]
    members = {state.instance_id for state in group.active_instances() if state.instance.state == "running"}
    gone: set[str] = getattr(group, "registered", set()) - members
    group.registered = members
    for arn in group.target_group_arns:
        if targets := self.elbv2_backend.target_groups.get(arn):
            targets.register([{"Id": one} for one in sorted(members)])
            targets.deregister([{"Id": one} for one in gone if one in targets.targets])


@around(AutoScalingBackend)
def notify_terminate_instances(_: Any, self: Any, instances: list[str]) -> None:
    for group in self.autoscaling_groups.values():
        group.instance_states = [state for state in group.instance_states if state.instance_id not in instances]
        group.set_desired_capacity(group.desired_capacity)


@around(AutoScalingBackend)
def terminate_instance(original: Any, self: Any, instance: str, should_decrement: bool) -> Any:
    name = self.describe_auto_scaling_instances([instance])[0].auto_scaling_group_name
    activity = original(self, instance, should_decrement)
    self.ec2_backend.tags[instance][GROUP_TAG] = name
    return activity


@around(AutoScalingBackend)
def resume_processes(original: Any, self: Any, name: str, processes: list[str]) -> None:
    original(self, name, processes)
    self.set_desired_capacity(name, self.autoscaling_groups[name].desired_capacity)


@around(AutoScalingBackend)
def delete_auto_scaling_group(original: Any, self: Any, name: str) -> None:
    for state in self.autoscaling_groups[name].instance_states:
        state.protected_from_scale_in, state.lifecycle_state = False, "InService"
    original(self, name)


@around(AutoScalingBackend)
def enable_metrics_collection(_: Any, self: Any, name: str, metrics: list[str]) -> None:
    group = self.autoscaling_groups[name]
    group.metrics = sorted({*group.metrics, *metrics})


@around(AutoScalingResponse)
def disable_metrics_collection(_: Any, self: Any) -> Any:
    group = self.autoscaling_backend.autoscaling_groups[self._get_param("AutoScalingGroupName")]
    group.metrics = [one for one in group.metrics if one not in self._get_param("Metrics", group.metrics)]
    return EmptyResult()


@around(AutoScalingResponse)
def describe_scaling_activities(_: Any, self: Any) -> Any:
    name, found = self._get_param("AutoScalingGroupName"), self.autoscaling_backend.autoscaling_groups.values()
    activities = [one for group in found if name in (None, group.name) for one in getattr(group, "activities", [])]
    return ActionResult({"Activities": activities})


def keep_settings(original: Any, response: Any) -> Any:
    result = original(response)
    group = response.autoscaling_backend.autoscaling_groups[response._get_param("AutoScalingGroupName")]
    for name, attribute in SETTINGS.items():
        if name in response.params:
            setattr(group, attribute, response.params[name])
    return result


@around(AutoScalingResponse)
def create_auto_scaling_group(original: Any, self: Any) -> Any:
    self.params.setdefault("HealthCheckGracePeriod", 0)
    return keep_settings(original, self)


@around(AutoScalingResponse)
def update_auto_scaling_group(original: Any, self: Any) -> Any:
    return keep_settings(original, self)


@before("autoscaling", "CreateAutoScalingGroup", "UpdateAutoScalingGroup", "SetDesiredCapacity")
def check_sizes(call: Call) -> None:
    creating = call.action == "CreateAutoScalingGroup"
    if creating and call.params["AutoScalingGroupName"] in groups(call):
        raise Refusal("AlreadyExists", "AutoScalingGroup by this name already exists")
    low = int(call.params.get("MinSize") or named_group(call).min_size)
    high = int(call.params.get("MaxSize") or named_group(call).max_size)
    if not low <= int(call.params.get("DesiredCapacity", low)) <= high:
        raise invalid(f"Desired capacity must be between the specified min size:{low} and max size:{high}")
    if not creating:
        named_group(call)


@before("autoscaling", "CreateAutoScalingGroup", "UpdateAutoScalingGroup")
def check_template(call: Call) -> None:
    ec2 = ec2_backends[call.account][call.region]
    for subnet in filter(None, call.params.get("VPCZoneIdentifier", "").split(",")):
        if not any(subnet in zone for zone in ec2.subnets.values()) or lists.missed(call, subnet):
            raise invalid(f"The subnet ID '{subnet}' does not exist")
    names = call.values(r".*LaunchTemplate(Id|Name)")
    if not names:
        return
    template = ec2.launch_templates.get(ec2.launch_template_name_to_ids.get(names[0], names[0]))
    try:
        if not template or lists.missed(call, template.id):
            raise invalid(f"The specified launch template, with template ID {names[0]}, does not exist.")
        data = template.get_version(next(iter(call.values(r".+\.Version")), "$Default")).data
        for instance_type in call.values(r".*\.Overrides\..*\.InstanceType") or [data.get("InstanceType")]:
            check_launch(ec2, data, instance_type)
        profile = data.get("IamInstanceProfile")
        if profile and lists.missed(call, profile_key(find_profile(ec2, profile).name)):
            raise invalid("Value for parameter iamInstanceProfile is invalid. Invalid IAM Instance Profile name")
    except Refusal as refusal:
        raise invalid(f"You must use a valid fully-formed launch template. {refusal.message}") from None
    if data.get("InstanceMarketOptions") and call.values(r"MixedInstancesPolicy\..*"):
        raise invalid("Incompatible launch template: it requests Spot Instances beside a mixed instances policy.")


@before("iam", "CreateInstanceProfile")
def let_profile_lag(call: Call) -> None:
    lists.misses[profile_key(call.params["InstanceProfileName"])] = int(call.headers.get(lists.LAG, 0))


@before("autoscaling", "CreateAutoScalingGroup", "AttachLoadBalancerTargetGroups")
def check_target_groups(call: Call) -> None:
    if set(call.values(r"TargetGroupARNs\..*")) - elbv2_backends[call.account][call.region].target_groups.keys():
        raise invalid("Provided Target Groups may not be valid. Please ensure they exist and try again.")


@before("autoscaling", "DeleteAutoScalingGroup")
def refuse_with_instances(call: Call) -> None:
    if named_group(call).instance_states and call.params.get("ForceDelete") != "true":
        message = "You cannot delete an AutoScalingGroup while there are instances still in the group."
        raise Refusal("ResourceInUse", message)


@before("autoscaling", "DetachInstances", "TerminateInstanceInAutoScalingGroup")
def check_members(call: Call) -> None:
    leaving = set(call.values(r"InstanceId(s\..*)?"))
    for group in [named_group(call)] if call.action == "DetachInstances" else groups(call).values():
        if leaving <= {state.instance_id for state in group.instance_states}:
            shrinks = call.params.get("ShouldDecrementDesiredCapacity") == "true"
            if shrinks and group.desired_capacity - len(leaving) < group.min_size:
                raise invalid("Removing the instance without replacement will violate the group's min size constraint.")
            return
    if call.action == "DetachInstances":
        raise invalid(f"The instance {min(leaving)} is not part of Auto Scaling group {named_group(call).name}.")
    raise invalid(f"Instance Id not found - No managed instance found for instance ID: {min(leaving)}")
