"""Network load balancers as AWS has them."""

import re
from typing import Any

from moto.ec2.models import ec2_backends
from moto.elbv2.models import ELBv2Backend, FakeTargetGroup, elbv2_backends

from calls import Call, Refusal
from fix_networks import public_address
from patching import around, before


def rewire(backend: Any, balancer: Any, subnets: list[Any]) -> None:
    """Gives a balancer an interface in each subnet, which holds that and its security groups in use."""
    ec2, old = backend.ec2_backend, getattr(balancer, "links", {})
    balancer.links = {}
    for subnet in subnets:
        link = balancer.links[subnet.id] = old.pop(subnet.id, None) or ec2.create_network_interface(subnet, None)
        link._group_set = [ec2.get_security_group_from_id(group) for group in balancer.security_groups]
        link.description = "ELB " + balancer.arn.partition("/")[2]
        link.status, link.requester_managed, link.interface_type = "in-use", True, "network_load_balancer"
        if balancer.scheme != "internal":
            link.public_ip = link.public_ip or public_address()
    for link in old.values():
        del ec2.enis[link.id]


@before("elbv2", "CreateLoadBalancer", "CreateTargetGroup")
def check_name(call: Call) -> None:
    name = call.params["Name"]
    if not re.fullmatch(r"(?!internal-|-)[A-Za-z0-9-]{1,32}(?<!-)", name):
        raise Refusal("ValidationError", f"The name '{name}' must have at most 32 letters, digits or inner hyphens")


@before("elbv2", "CreateLoadBalancer")
def check_places(call: Call) -> None:
    ec2 = ec2_backends[call.account][call.region]
    for group in call.values(r"SecurityGroups\..*"):
        if not ec2.get_security_group_from_id(group):
            raise Refusal("InvalidSecurityGroup", f"Security group '{group}' does not exist")
    known = {one.id: one for zone in ec2.subnets.values() for one in zone.values()}
    wanted = call.values(r"Subnets\..*|SubnetMappings\..*\.SubnetId")
    if not wanted or set(wanted) - known.keys():
        raise Refusal("SubnetNotFound", "One or more subnets not found")
    if len({known[one].availability_zone for one in wanted}) < len(wanted):
        message = "A load balancer cannot be attached to multiple subnets in the same Availability Zone"
        raise Refusal("InvalidConfigurationRequest", message)
    vpc = known[wanted[0]].vpc_id
    connected = any(gateway.vpc and gateway.vpc.id == vpc for gateway in ec2.internet_gateways.values())
    if call.params.get("Scheme") != "internal" and not connected:
        raise Refusal("InvalidSubnet", f"VPC {vpc} has no internet gateway")


@around(ELBv2Backend)
def create_load_balancer(original: Any, self: Any, **given: Any) -> Any:
    given["scheme"] = given["scheme"] or "internet-facing"
    for balancer in self.load_balancers.values():
        if balancer.name == given["name"]:
            if getattr(balancer, "request", None) != given:
                raise Refusal("DuplicateLoadBalancerName", "A load balancer with the same name exists")
            return balancer
    balancer = original(self, **given | {"tags": None})
    balancer.request = given
    if balancer.type == "network":
        del self.load_balancers[balancer.arn]
        balancer.arn = balancer.arn.replace("/app/", "/net/")
        self.load_balancers[balancer.arn] = balancer
        balancer.dns_name = f"{balancer.name}-{balancer.arn[-16:]}.elb.{self.region_name}.amazonaws.com"
        balancer.attrs |= {"access_logs.s3.enabled": "false", "zonal_shift.config.enabled": "false"}
        balancer.attrs |= {"dns_record.client_routing_policy": "any_availability_zone"}
    self.tagging_service.tag_resource(balancer.arn, given["tags"])
    rewire(self, balancer, balancer.subnets)
    return balancer


@around(ELBv2Backend)
def delete_load_balancer(original: Any, self: Any, arn: str) -> None:
    if balancer := self.load_balancers.get(arn):
        if balancer.attrs["deletion_protection.enabled"] == "true":
            raise Refusal("OperationNotPermitted", f"Load balancer '{arn}' has deletion protection enabled")
        rewire(self, balancer, [])
    for targets in self.target_groups.values():
        targets.load_balancer_arns = [one for one in targets.load_balancer_arns if one != arn]
    original(self, arn)


@around(ELBv2Backend)
def set_security_groups(original: Any, self: Any, arn: str, groups: list[str]) -> None:
    balancer = self.load_balancers.get(arn)
    if balancer and balancer.type == "network" and not balancer.request["security_groups"]:
        message = "You cannot set security groups on a network load balancer which was created without any."
        raise Refusal("InvalidConfigurationRequest", message)
    original(self, arn, groups)
    rewire(self, balancer, balancer.subnets)


@around(ELBv2Backend)
def set_subnets(original: Any, self: Any, arn: str, subnets: list[str], mappings: list[dict[str, Any]]) -> Any:
    balancer = self.load_balancers.get(arn)
    if not balancer or balancer.type != "network":
        return original(self, arn, subnets, mappings)
    balancer.subnets = [self.ec2_backend.get_subnet(one) for one in subnets + [one["SubnetId"] for one in mappings]]
    rewire(self, balancer, balancer.subnets)
    return balancer.availability_zones


@around(FakeTargetGroup)
def __init__(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
    original(self, *args, **kwargs)
    if self.protocol in ("TCP", "UDP", "TCP_UDP", "TLS"):
        self.attributes |= {
            "preserve_client_ip.enabled": str(self.target_type == "instance").lower(),
            "proxy_protocol_v2.enabled": "false",
            "deregistration_delay.connection_termination.enabled": "false",
        }


@before("elbv2", "CreateListener")
def one_balancer_for_a_target_group(call: Call) -> None:
    backend = elbv2_backends[call.account][call.region]
    for arn in call.values(r".*\.TargetGroupArn"):
        if arn not in backend.target_groups:
            raise Refusal("TargetGroupNotFound", "One or more target groups not found")
        if set(backend.target_groups[arn].load_balancer_arns) - {call.params["LoadBalancerArn"]}:
            raise Refusal("TargetGroupAssociationLimit", "The target group is associated with another load balancer")
