"""Addresses, NAT gateways and the dependencies of a VPC as AWS has them."""

import ipaddress
from typing import Any

from moto.ec2 import utils
from moto.ec2.models import ec2_backends, elastic_ip_addresses, elastic_network_interfaces
from moto.ec2.models.elastic_network_interfaces import NetworkInterfaceBackend
from moto.ec2.models.nat_gateways import NatGatewayBackend
from moto.ec2.models.security_groups import SecurityGroupRule
from moto.ec2.models.subnets import Subnet
from moto.ec2.utils import generic_filter
from moto.elb.models import elb_backends

import inventory
from calls import Call, Refusal
from patching import around, before

# The watcher has the rest of 198.19.0.0/16.
public_addresses = ipaddress.ip_network("198.19.0.0/17").hosts()


def public_address() -> str:
    return str(next(public_addresses))


elastic_ip_addresses.random_ip = elastic_network_interfaces.random_public_ip = public_address


@around(utils)
def is_filter_matching(original: Any, thing: Any, name: str, values: Any) -> bool:
    """Any one of a filter's values is enough."""
    if isinstance(values, list) and len(values) > 1:
        return any(original(thing, name, [value]) for value in values)
    return bool(original(thing, name, values))


@around(Subnet)
def del_subnet_ip(_: Any, self: Any, address: str) -> None:
    """No address comes twice, so that nothing can count on getting its old one."""


@around(NetworkInterfaceBackend)
def create_network_interface(original: Any, self: Any, subnet: Any, private_ip_address: Any, **given: Any) -> Any:
    home = self.get_subnet(subnet) if isinstance(subnet, str) else subnet
    if not given.get("private_ip_addresses") and (
        not private_ip_address or ipaddress.ip_address(private_ip_address) not in home.cidr
    ):
        private_ip_address = home.get_available_subnet_ip(None)
    return original(self, subnet, private_ip_address, **given)


@around(SecurityGroupRule)
def __init__(original: Any, self: Any, ec2: Any, protocol: str, group: str, *rest: Any, **given: Any) -> None:
    """A protocol such as IP in IP has no ports."""
    ports = [-1 if port is None else port for port in rest[:2]]
    original(self, ec2, protocol, group, *ports, *rest[2:], **given)


@around(NatGatewayBackend)
def create_nat_gateway(original: Any, self: Any, **given: Any) -> Any:
    gateway = original(self, **given | {"connectivity_type": given["connectivity_type"] or "public"})
    gateway._eni._group_set, gateway._eni.interface_type, gateway._eni.status = [], "nat_gateway", "in-use"
    gateway._eni.requester_managed = True
    return gateway


def find_gateway(ec2: Any, gateway: str) -> Any:
    if gateway not in ec2.nat_gateways:
        raise Refusal("NatGatewayNotFound", f"The Nat Gateway {gateway} was not found")
    return ec2.nat_gateways[gateway]


@around(NatGatewayBackend)
def describe_nat_gateways(original: Any, self: Any, filters: Any, gateways: Any) -> Any:
    for one in gateways or []:
        find_gateway(self, one)
    by_tag = {name: values for name, values in (filters or {}).items() if name.startswith("tag")}
    return generic_filter(by_tag, original(self, filters, gateways))


@around(NatGatewayBackend)
def delete_nat_gateway(original: Any, self: Any, gateway: str) -> Any:
    link = find_gateway(self, gateway)._eni
    self.enis.pop(link.id, None)
    for address in self.addresses:
        if address.eni is link:
            address.eni = address.association_id = None
    return original(self, gateway)


def backend(call: Call) -> Any:
    return ec2_backends[call.account][call.region]


def classic_balancers(call: Call) -> Any:
    return elb_backends[call.account][call.region].load_balancers.values()


def in_use(what: str) -> Refusal:
    return Refusal("DependencyViolation", f"The {what} has dependencies and cannot be deleted.")


@before("ec2", "DeleteSubnet")
def keep_subnet(call: Call) -> None:
    ec2, subnet = backend(call), call.params["SubnetId"]
    if any(link.subnet.id == subnet for link in ec2.enis.values()) or any(
        subnet in balancer.subnets for balancer in classic_balancers(call)
    ):
        raise in_use(f"subnet '{subnet}'")
    for table in ec2.route_tables.values():
        table.associations = {name: other for name, other in table.associations.items() if other != subnet}


@before("ec2", "DeleteSecurityGroup")
def keep_group(call: Call) -> None:
    ec2, group = backend(call), call.params.get("GroupId")
    users = [one.id for link in ec2.enis.values() for one in link.group_set]
    users += [one for balancer in classic_balancers(call) for one in balancer.security_groups]
    for other in ec2.describe_security_groups():
        if other.id != group:
            users += [(rule.source_group or {}).get("GroupId", "") for rule in other.ingress_rules + other.egress_rules]
        elif other.name == "default":
            raise Refusal("CannotDelete", f'the specified group: "{group}" name: "default" cannot be deleted by a user')
    if group in users:
        raise Refusal("DependencyViolation", f"resource {group} has a dependent object")


@before("ec2", "DeleteVpc")
def keep_vpc(call: Call) -> None:
    ec2, vpc = backend(call), call.params["VpcId"]
    if any(group.name != "default" for group in ec2.groups.get(vpc, {}).values()) or any(
        gateway.vpc and gateway.vpc.id == vpc for gateway in ec2.internet_gateways.values()
    ):
        raise in_use(f"vpc '{vpc}'")
    if vpc in ec2.vpcs and not ec2.describe_subnets(filters={"vpc-id": vpc}):
        # moto would delete them too.
        ec2.vpcs[vpc].dhcp_options = None


@before("ec2", "DetachInternetGateway")
def keep_gateway(call: Call) -> None:
    vpc = call.params["VpcId"]
    if any(link.public_ip and link.vpc_id == vpc for link in backend(call).enis.values()):
        message = f"Network {vpc} has some mapped public address(es). Please unmap those before detaching the gateway."
        raise Refusal("DependencyViolation", message)


@before("ec2", "ReleaseAddress", "CreateNatGateway")
def keep_address(call: Call) -> None:
    for address in backend(call).addresses:
        if address.allocation_id == call.params.get("AllocationId") and address.association_id:
            code = "InvalidIPAddress.InUse" if call.action == "ReleaseAddress" else "Resource.AlreadyAssociated"
            raise Refusal(code, f"Address {address.public_ip} is in use.")


@before("ec2", "DeleteNetworkInterface")
def keep_interface(call: Call) -> None:
    link = backend(call).enis.get(call.params["NetworkInterfaceId"])
    if link and link.status == "in-use":
        raise Refusal("InvalidNetworkInterface.InUse", f"Network interface '{link.id}' is currently in use.")


@before("ec2", "DescribeTags")
def forget_tags_of_what_is_deleted(call: Call) -> None:
    ec2 = backend(call)
    existing = {one for _, one, _, _ in inventory.ec2_things(ec2)} | ec2.vpcs.keys()
    existing |= {one.id for one in ec2.describe_subnets() + ec2.describe_security_groups()}
    for one in list(ec2.tags):
        if one.startswith(("vpc-", "subnet-", "sg-", "lt-", "vol-", "eipalloc-", "key-")) and one not in existing:
            del ec2.tags[one]
