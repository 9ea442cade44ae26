"""All that an account holds, for tests to compare."""

from collections.abc import Iterator
from typing import Any

from moto.autoscaling.models import autoscaling_backends
from moto.ec2.models import ec2_backends
from moto.elb.models import elb_backends
from moto.elbv2.models import elbv2_backends
from moto.iam.models import iam_backends
from moto.route53.models import route53_backends

# The kind, ID, name and tags.
Thing = tuple[str, str, str, Any]


def describe(account: str) -> list[dict[str, Any]]:
    things = list(global_things(account))
    for ec2 in list(ec2_backends[account].values()):
        things += ec2_things(ec2)
        things += other_things(account, ec2.region_name)
    return [
        {"Kind": kind, "ID": one, "Name": name, "Tags": as_map(tags)}
        for kind, one, name, tags in sorted(things, key=lambda thing: thing[:3])
    ]


def as_map(tags: Any) -> dict[str, str]:
    if isinstance(tags, dict):
        return {key: value["Value"] if isinstance(value, dict) else value for key, value in tags.items()}
    return {tag["Key"]: tag.get("Value", "") for tag in tags}


def ec2_things(ec2: Any) -> Iterator[Thing]:
    groups = [group for group in ec2.describe_security_groups() if group.name != "default"]
    kinds = {
        "vpc": [one for one in ec2.vpcs.values() if not is_default(one)],
        "subnet": [one for one in ec2.describe_subnets() if not is_default(ec2.vpcs[one.vpc_id])],
        "internet_gateway": [one for one in ec2.internet_gateways.values() if not is_default(one.vpc)],
        "nat_gateway": [one for one in ec2.nat_gateways.values() if one.state != "deleted"],
        "route_table": [one for one in ec2.route_tables.values() if not one.main_association_id],
        "vpc_dhcp_options": [one for one in ec2.dhcp_options_sets.values() if ec2.tags.get(one.id)],
        "vpc_endpoint": [one for one in ec2.vpc_end_points.values() if one.state != "deleted"],
        "eip": ec2.addresses,
        "security_group": groups,
        "network_interface": [one for one in ec2.enis.values() if one.status != "in-use"],
        "instance": [one for one in ec2.all_instances() if one.state != "terminated"],
        "ebs_volume": ec2.volumes.values(),
        "launch_template": ec2.launch_templates.values(),
        "key_pair": ec2.key_pairs.values(),
    }
    for kind, found in kinds.items():
        for one in found:
            tags = ec2.tags.get(one.id, {})
            yield kind, one.id, getattr(one, "name", None) or tags.get("Name", ""), tags
    for group in groups:
        for rule in group.ingress_rules + group.egress_rules:
            yield "security_group_rule", rule.id, group.name, ec2.tags.get(rule.id, {})
    for table in ec2.route_tables.values():
        for route in table.routes.values():
            if not route.local and not is_default(ec2.vpcs.get(table.vpc_id)):
                yield "route", route.id, "", {}
        for association, subnet in table.associations.items():
            yield "route_table_association", association, subnet, {}


def is_default(vpc: Any) -> bool:
    return vpc is not None and str(vpc.is_default).lower() == "true"


def other_things(account: str, region: str) -> Iterator[Thing]:
    for group in autoscaling_backends[account][region].autoscaling_groups.values():
        yield "autoscaling_group", group.name, group.name, group.tags
    for classic in elb_backends[account][region].load_balancers.values():
        yield "elb", classic.name, classic.name, classic.tags
    elb = elbv2_backends[account][region]
    tags = elb.tagging_service.get_tag_dict_for_resource
    for balancer in elb.load_balancers.values():
        yield "lb", balancer.arn, balancer.name, tags(balancer.arn)
        for listener in balancer.listeners.values():
            yield "lb_listener", listener.arn, f"{balancer.name}:{listener.port}", tags(listener.arn)
    for targets in elb.target_groups.values():
        yield "lb_target_group", targets.arn, targets.name, tags(targets.arn)


def global_things(account: str) -> Iterator[Thing]:
    iam = iam_backends[account]["aws"]
    for role in iam.roles.values():
        yield "iam_role", role.arn, role.name, role.tags
        for name in role.policies:
            yield "iam_role_policy", f"{role.name}:{name}", name, {}
        for arn in role.managed_policies:
            yield "iam_role_policy_attachment", f"{role.name}:{arn}", "", {}
    for profile in iam.instance_profiles.values():
        yield "iam_instance_profile", profile.arn, profile.name, profile.tags
    for arn, policy in iam.managed_policies.items():
        if not arn.startswith("arn:aws:iam::aws:"):
            yield "iam_policy", arn, policy.name, policy.tags
    for zone in route53_backends[account]["aws"].zones.values():
        yield "route53_zone", zone.id, zone.name, {}
        for record in zone.rrsets:
            if record.type_ not in ("NS", "SOA"):
                yield "route53_record", f"{zone.id}_{record.name}_{record.type_}", record.name, {}
