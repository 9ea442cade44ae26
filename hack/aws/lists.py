"""Pages and late visibility for the query APIs, done on moto's whole replies."""

import re
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any
from xml.etree import ElementTree

import botocore.session

from access import EC2_CREATES, EC2_KINDS
from calls import Call, Refusal, Reply, operation

# A test's proxy adds these headers, which no signature covers.
PAGE_SIZE, LAG = "X-Lab-Page-Size", "X-Lab-Lag"
# The lists that moto cuts short unless it is given a limit.
MOTO_LIMITS = {
    "DescribeLaunchTemplates": 1000,
    "DescribeLaunchTemplateVersions": 1000,
    "DescribeAutoScalingGroups": 100,
}
DEFAULT_SIZES = {"autoscaling": 50, "iam": 100, "elb": 400, "elbv2": 400}
NOT_FOUND = {
    "vpc": "InvalidVpcID.NotFound",
    "subnet": "InvalidSubnetID.NotFound",
    "sg": "InvalidGroup.NotFound",
    "rtb": "InvalidRouteTableID.NotFound",
    "igw": "InvalidInternetGatewayID.NotFound",
    "nat": "NatGatewayNotFound",
    "eipalloc": "InvalidAllocationID.NotFound",
    "vol": "InvalidVolume.NotFound",
    "lt": "InvalidLaunchTemplateId.NotFound",
    "dopt": "InvalidDhcpOptionID.NotFound",
    "i": "InvalidInstanceID.NotFound",
}
EC2_ID = re.compile(rb">((?:" + "|".join(NOT_FOUND).encode() + rb")-[0-9a-f]{8,17})<")
# The element that holds an item's own ID, by the element of its list.
OWN_IDS = {
    "vpcSet": "vpcId",
    "subnetSet": "subnetId",
    "securityGroupInfo": "groupId",
    "routeTableSet": "routeTableId",
    "internetGatewaySet": "internetGatewayId",
    "natGatewaySet": "natGatewayId",
    "addressesSet": "allocationId",
    "volumeSet": "volumeId",
    "launchTemplates": "launchTemplateId",
    "launchTemplateVersionSet": "launchTemplateId",
    "dhcpOptionsSet": "dhcpOptionsId",
    "reservationSet": "instancesSet/item/instanceId",
}

# The further pages of each list, by token.
rests: dict[str, tuple[bytes, int]] = {}
# How many more requests miss each new thing, by its ID or ARN.
misses: Counter[str] = Counter()


@dataclass
class Paging:
    """The names of a list's parameters and elements."""

    token: str
    limit: str
    items: str
    next_token: str


@cache
def paginators(model: str) -> Any:
    return botocore.session.get_session().get_component("data_loader").load_service_model(model, "paginators-1")


def paging(call: Call) -> Paging | None:
    if not call.is_query or call.model not in ("ec2", *DEFAULT_SIZES):
        return None
    config = paginators(call.model)["pagination"].get(call.action)
    if not config or not isinstance(config["result_key"], str):
        return None
    members = operation(call).output_shape.members
    items, token = (
        members[config[key]].serialization.get("name", config[key]) for key in ("result_key", "output_token")
    )
    return Paging(config["input_token"], config.get("limit_key", ""), items, token)


def parse(body: bytes) -> ElementTree.Element:
    return ElementTree.fromstring(re.sub(rb' xmlns="[^"]*"', b"", body.strip()))


def paged(call: Call, ask: Callable[[], Reply]) -> Reply:
    names = paging(call)
    if not names:
        return ask()
    limit, token = call.params.pop(names.limit, ""), call.params.pop(names.token, "")
    sizes = [int(size) for size in (limit or DEFAULT_SIZES.get(call.model), call.headers[PAGE_SIZE]) if size]
    if limit and call.model == "ec2" and call.values(r"\w+Id\.1"):
        raise Refusal("InvalidParameterCombination", "A list of IDs cannot be used with the parameter maxResults")
    if token:
        if token not in rests:
            raise Refusal("InvalidNextToken", f"The token '{token}' is invalid.")
        body, start = rests[token]
        reply = Reply(200, {"Content-Type": "text/xml"}, body)
    else:
        if call.action in MOTO_LIMITS:
            call.params[names.limit] = str(MOTO_LIMITS[call.action])
        reply, start = ask(), 0
    if reply.status != 200 or not (sizes or token):
        return reply

    root = parse(reply.body)
    result = root if call.model == "ec2" else root.find(call.action + "Result")
    if result is None or (items := result.find(names.items)) is None:
        return reply
    end = start + min(sizes, default=len(items))
    for old in result.findall(names.next_token) + result.findall("IsTruncated"):
        result.remove(old)
    if call.model == "iam":
        ElementTree.SubElement(result, "IsTruncated").text = str(end < len(items)).lower()
    if end < len(items):
        token = ElementTree.SubElement(result, names.next_token).text = uuid.uuid4().hex
        rests[token] = reply.body, end
    items[:] = items[start:end]
    return Reply(200, reply.headers, ElementTree.tostring(root))


def cap_rest_page(call: Call) -> None:
    """moto pages these lists well enough."""
    name = {"s3": "max-keys", "route53": "maxitems"}.get(call.model)
    if name and (size := call.headers[PAGE_SIZE]) and call.action.startswith("List"):
        size = str(min(int(size), int(call.params.get(name, size))))
        call.query = "&".join([pair for pair in call.query.split("&") if pair and not pair.startswith(name + "=")])
        call.query = f"{call.query}&{name}={size}".lstrip("&")


def missed(call: Call, name: str) -> bool:
    """Counts a request that would have seen a thing, and reports whether it does not."""
    if LAG not in call.headers or misses[name] <= 0:
        return False
    misses[name] -= 1
    return True


def lagging(call: Call, ask: Callable[[], Reply]) -> Reply:
    """Hides what EC2 has just made from the first few requests that name or list it."""
    if LAG not in call.headers or call.model != "ec2":
        return ask()
    for name, value in call.params.items():
        if not name.startswith(("Filter.", "Tag", "LaunchTemplateData.")) and missed(call, value):
            raise Refusal(NOT_FOUND[value.partition("-")[0]], f"The ID '{value}' does not exist")
    reply = ask()
    if reply.status != 200:
        return reply
    if kind := EC2_CREATES.get(call.action):
        made = (found.decode() for found in EC2_ID.findall(reply.body))
        if new := next((one for one in made if EC2_KINDS.get(one.partition("-")[0]) == kind), None):
            misses[new] = int(call.headers[LAG])
    elif not call.writes:
        root = parse(reply.body)
        for items in root:
            if path := OWN_IDS.get(items.tag):
                items[:] = [item for item in items if not missed(call, item.findtext(path, ""))]
        reply.body = ElementTree.tostring(root)
    return reply
