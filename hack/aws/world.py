"""What the watcher is to build, as test/lab/awswatcher reads it. Only a VPC that has had a machine is in it."""

import ipaddress
from collections.abc import Iterator
from typing import Any

from moto.ec2.models import ec2_backends
from moto.elbv2.models import elbv2_backends
from moto.route53.models import route53_backends

import accounts
import images

Object = dict[str, Any]


def credentials(instance_id: str) -> dict[str, str] | None:
    for _, _, ec2 in ec2_backends.iter_backends():
        if instance := ec2.get_instance_by_id(instance_id):
            return accounts.instance_credentials(instance)
    return None


def describe() -> Object:
    world: Object = {"VPCs": [], "Volumes": [], "Records": []}
    for account, _, ec2 in ec2_backends.iter_backends():
        machines = [instance for instance in ec2.all_instances() if instance.image_id in images.BOOTABLE]
        if not machines or account not in accounts.with_machines:
            continue
        vpcs = {instance.vpc_id for instance in machines} & ec2.vpcs.keys()
        running = [instance for instance in machines if instance.state != "terminated"]
        world["VPCs"] += [vpc(ec2, one, [m for m in running if m.vpc_id == one]) for one in sorted(vpcs)]
        for volume in ec2.volumes.values():
            attachment = volume.attachment
            if (
                attachment
                and attachment.instance in running
                and attachment.device != attachment.instance.root_device_name
            ):
                volume.used = True
            if hasattr(volume, "used"):
                holder = attachment.instance.id if attachment else ""
                world["Volumes"].append({"ID": volume.id, "GiB": int(volume.size), "Instance": holder})
        world["Records"] += records(account)
    return world


def vpc(ec2: Any, vpc_id: str, machines: list[Any]) -> Object:
    links = [link for link in ec2.enis.values() if link.vpc_id == vpc_id]
    balancers = elbv2_backends[ec2.account_id][ec2.region_name].load_balancers.values()
    return {
        "ID": vpc_id,
        "Subnets": [subnet(ec2, one) for one in ec2.describe_subnets(filters={"vpc-id": vpc_id})],
        "Instances": [instance(one) for one in machines],
        "Balancers": [balancer(ec2, one) for one in balancers if one.vpc_id == vpc_id and one.type == "network"],
        "Groups": {
            group.id: {
                "Rules": list(rules(ec2, group)),
                "Members": [link.private_ip_address + "/32" for link in links if group in link.group_set],
            }
            for group in ec2.groups[vpc_id].values()
        },
    }


def default_route(ec2: Any, one: Any) -> Any:
    tables = [table for table in ec2.route_tables.values() if table.vpc_id == one.vpc_id]
    own = [table for table in tables if one.id in table.associations.values()]
    routes = (own or [table for table in tables if table.main_association_id])[0].routes.values()
    return next((route for route in routes if route.destination_cidr_block == "0.0.0.0/0"), None)


def is_public(ec2: Any, one: Any) -> bool:
    gateway = getattr(default_route(ec2, one), "gateway", None)
    return gateway in ec2.internet_gateways.values() and getattr(gateway, "vpc", None) is not None


def subnet(ec2: Any, one: Any) -> Object:
    found = {"ID": one.id, "CIDR": one.cidr_block, "Public": is_public(ec2, one)}
    nat = getattr(default_route(ec2, one), "nat_gateway", None)
    if nat and nat.state == "available" and is_public(ec2, ec2.get_subnet(nat.subnet_id)):
        found["NAT"] = nat.address_set[0].get("publicIp")
    return found


def interface(link: Any) -> Object:
    return {
        "Subnet": link.subnet.id,
        "Private": link.private_ip_address,
        "Public": link.public_ip,
        "Groups": sorted(group.id for group in link.group_set),
    }


def instance(one: Any) -> Object:
    ec2, options = one.ec2_backend, one.metadata_options
    key, profile = ec2.key_pairs.get(one.key_name), accounts.instance_profile(one)
    return interface(one.nics[0]) | {
        "ID": one.id,
        "Account": ec2.account_id,
        "Region": ec2.region_name,
        "Zone": one._placement.zone,
        "ZoneID": ec2.get_zone_by_name(one._placement.zone).zone_id,
        "Type": one.instance_type,
        "Image": one.image_id,
        "Architecture": one.architecture,
        "Hostname": one.private_dns_name,
        "Spot": bool(one.lifecycle),
        "UserData": str(one.user_data or ""),
        "PublicKey": key.public_key if key else "",
        "Profile": profile.arn if profile else "",
        "Credentials": accounts.instance_credentials(one),
        "Tags": dict(ec2.tags[one.id]) if options.instance_metadata_tags == "enabled" else None,
        "Hops": options.http_put_response_hop_limit,
        "SourceCheck": one.source_dest_check not in (False, "false"),
        "Off": one.state != "running",
        "Restarts": getattr(one, "restarts", 0),
    }


def rules(ec2: Any, group: Any) -> Iterator[Object]:
    for egress, listed in (False, group.ingress_rules), (True, group.egress_rules):
        for rule in listed:
            protocol = str(rule.ip_protocol)
            found: Object = {"Egress": egress, "Protocol": "" if protocol == "-1" else protocol}
            if protocol in ("tcp", "udp", "6", "17"):
                found |= {"FirstPort": int(rule.from_port), "LastPort": int(rule.to_port)}
            elif protocol in ("icmp", "1"):
                numbers = {"ICMPType": rule.from_port, "ICMPCode": rule.to_port}
                found |= {name: int(value) for name, value in numbers.items() if value is not None and int(value) >= 0}
            if rule.source_group:
                yield found | {"RemoteGroup": rule.source_group["GroupId"]}
            ranges = [(rule.ip_range or {}).get("CidrIp")]
            if prefixes := ec2.managed_prefix_lists.get(rule.prefix_list_id):
                ranges = [entry["Cidr"] for entry in prefixes.entries[prefixes.version]]
            for one in filter(None, ranges):
                if ipaddress.ip_network(one, strict=False).version == 4:
                    yield found | {"RemotePrefix": one}


def balancer(ec2: Any, one: Any) -> Object:
    known, listeners = elbv2_backends[ec2.account_id][ec2.region_name].target_groups, []
    for listener in one.listeners.values():
        action = listener.default_actions[0].data
        targets = known.get(
            action.get("TargetGroupArn") or action["ForwardConfig"]["TargetGroups"][0]["TargetGroupArn"]
        )
        if not targets:
            continue
        members = []
        for target in targets.targets.values():
            machine = ec2.get_instance_by_id(target["Id"])
            # A balancer uses only targets in its own zones.
            if not machine or any(machine._placement.zone == place.availability_zone for place in one.subnets):
                address = machine.private_ip if machine else target["Id"]
                check = target["Port"] if targets.health_check_port == "traffic-port" else targets.health_check_port
                members.append({"Address": f"{address}:{target['Port']}", "Check": f"{address}:{check}"})
        monitor = {}
        if targets.health_check_protocol in ("HTTP", "HTTPS"):
            spans = [span.split("-") for span in targets.matcher["HttpCode"].split(",")]
            monitor = {"Scheme": targets.health_check_protocol.lower(), "Path": targets.health_check_path or "/"}
            monitor["Statuses"] = [code for span in spans for code in range(int(span[0]), int(span[-1]) + 1)]
        udp = listener.protocol == "UDP"
        listeners.append({"UDP": udp, "Port": int(listener.port), "Members": members, "Monitor": monitor})
    links = [interface(link) for link in one.links.values()]
    return {"ID": one.arn[-16:], "Name": one.dns_name, "Links": links, "Listeners": listeners}


def records(account: str) -> Iterator[Object]:
    for zone in route53_backends[account]["aws"].zones.values():
        vpcs = [one["vpc_id"] for one in zone.vpcs] if zone.private_zone else None
        for record in zone.rrsets:
            found = {"Name": record.name, "VPCs": vpcs}
            if record.type_ == "A" and record.alias_target:
                yield found | {"Alias": record.alias_target["DNSName"]}
            elif record.type_ == "CNAME" and record.records:
                yield found | {"Alias": record.records[0]}
            elif record.type_ == "A":
                yield found | {"Addresses": record.records}
