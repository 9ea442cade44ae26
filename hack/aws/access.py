"""Which rights a call needs, on which resources and with which condition keys."""

import re
from collections.abc import Iterator
from urllib.parse import unquote
from xml.etree import ElementTree

from moto.autoscaling.models import autoscaling_backends
from moto.ec2.models import ec2_backends
from moto.elbv2.models import elbv2_backends
from moto.iam.models import iam_backends
from moto.s3.models import s3_backends

import policies
from accounts import Principal
from calls import Call, Refusal
from policies import Context

# An action, a resource and the keys that describe both.
Need = tuple[str, str, Context]

EC2_KINDS = {
    "i": "instance",
    "vol": "volume",
    "snap": "snapshot",
    "sg": "security-group",
    "subnet": "subnet",
    "vpc": "vpc",
    "rtb": "route-table",
    "igw": "internet-gateway",
    "nat": "natgateway",
    "eni": "network-interface",
    "eipalloc": "elastic-ip",
    "lt": "launch-template",
}
EC2_CREATES = {"Create" + kind.title().replace("-", ""): kind for kind in EC2_KINDS.values()} | {
    "RunInstances": "instance",
    "AllocateAddress": "elastic-ip",
    "CreateNatGateway": "natgateway",
}
S3_RIGHTS = {
    "HeadObject": "GetObject",
    "HeadBucket": "ListBucket",
    "ListObjects": "ListBucket",
    "ListObjectsV2": "ListBucket",
    "ListObjectVersions": "ListBucketVersions",
    "ListBuckets": "ListAllMyBuckets",
    "ListMultipartUploads": "ListBucketMultipartUploads",
    "ListParts": "ListMultipartUploadParts",
    "DeleteObjects": "DeleteObject",
    "CopyObject": "PutObject",
    "CreateMultipartUpload": "PutObject",
    "UploadPart": "PutObject",
    "UploadPartCopy": "PutObject",
    "CompleteMultipartUpload": "PutObject",
}


def require(call: Call, principal: Principal) -> None:
    if call.action == "GetCallerIdentity":
        return
    if call.model == "s3" and call.action != "CreateBucket":
        _, owner = s3_backends.bucket_accounts.get(call.bucket, (None, call.account))
        if owner != call.account:
            raise Refusal("AccessDenied", "Access Denied", 403)
    for need in needs(call):
        demand(call, principal, need)


def require_listing(call: Call, principal: Principal) -> None:
    """Only one who may list a key learns that it is missing.

    S3 documents no s3:prefix for this check, so the lab takes the stricter reading and gives none.
    """
    demand(call, principal, ("ListBucket", f"arn:aws:s3:::{call.bucket}", {}))


def demand(call: Call, principal: Principal, need: Need) -> None:
    action, resource, context = need
    context = context | principal.context
    context |= {"aws:requestedregion": [call.region], "aws:principalaccount": [call.account]}
    context |= {"aws:resourceaccount": [call.account], "aws:securetransport": ["true"]}
    if not policies.allows(principal.policies(), f"{call.service}:{action}", resource, context):
        code = "UnauthorizedOperation" if call.service == "ec2" else "AccessDenied"
        message = f"User: {principal.arn} is not authorized to perform: {call.service}:{action} on resource: {resource}"
        raise Refusal(code, message, 403)


def needs(call: Call) -> Iterator[Need]:
    if call.model == "s3":
        yield from s3_needs(call)
    elif call.service == "route53" and (zone := re.search(r"/((hostedzone|change)/[^/]+)", call.path)):
        yield call.action, f"arn:aws:route53:::{zone[1]}", {}
    elif call.action.startswith("Describe"):
        yield call.action, "*", {}
    elif call.service == "ec2":
        yield from ec2_needs(call)
    elif call.service == "autoscaling":
        yield from group_needs(call)
    elif call.model == "elbv2" and (arns := call.values(r"(LoadBalancer|TargetGroup|Listener)Arn|ResourceArns\..*")):
        tagger = elbv2_backends[call.account][call.region].tagging_service
        for arn in arns:
            yield call.action, arn, resource_tags(call, tagger.get_tag_dict_for_resource(arn)) | request_tags(call)
    elif name := call.params.get("InstanceProfileName"):
        profile = iam_backends[call.account]["aws"].instance_profiles.get(name)
        arn = profile.arn if profile else f"arn:aws:iam::{call.account}:instance-profile/{name}"
        yield call.action, arn, request_tags(call)
    else:
        yield call.action, call.params.get("RoleArn", "*"), request_tags(call)


def s3_needs(call: Call) -> Iterator[Need]:
    right, bucket = S3_RIGHTS.get(call.action, call.action), f"arn:aws:s3:::{call.bucket}"
    if call.action == "DeleteObjects":
        for key in ElementTree.fromstring(call.body).findall(".//{*}Key"):
            yield right, f"{bucket}/{key.text}", {}
    elif call.key:
        versioned = "versionId" in call.params and right in ("GetObject", "DeleteObject")
        yield right + "Version" * versioned, f"{bucket}/{call.key}", {}
        if source := call.headers.get("X-Amz-Copy-Source"):
            yield "GetObject", "arn:aws:s3:::" + unquote(source.partition("?")[0]).lstrip("/"), {}
        elif "If-Match" in call.headers and call.writes:
            yield "GetObject", f"{bucket}/{call.key}", {}
    else:
        names = ("prefix", "delimiter", "max-keys")
        yield right, bucket, {f"s3:{name}": [call.params[name]] for name in names if name in call.params}


def ec2_needs(call: Call) -> Iterator[Need]:
    ec2, home = ec2_backends[call.account][call.region], f"arn:aws:ec2:{call.region}:{call.account}"
    asked = request_tags(call)
    found: list[Need] = []
    for one in call.values(r"\w+Id(\.\d+)?"):
        if kind := EC2_KINDS.get(one.partition("-")[0]):
            # The tags of a creating call describe only what it creates.
            keys = resource_tags(call, ec2.tags.get(one, {})) | ({} if call.action in EC2_CREATES else asked)
            found.append((call.action, f"{home}:{kind}/{one}", keys))
    if kind := EC2_CREATES.get(call.action):
        found.append((call.action, f"{home}:{kind}/*", asked))
        if asked:
            found.append(("CreateTags", f"{home}:{kind}/*", asked | {"ec2:createaction": [call.action]}))
    yield from found or [(call.action, "*", asked)]


def group_needs(call: Call) -> Iterator[Need]:
    names = call.values(r"AutoScalingGroupName|Tags\.member\.\d+\.ResourceId")
    groups = [
        group
        for group in autoscaling_backends[call.account][call.region].autoscaling_groups.values()
        if group.name in names or any(state.instance_id == call.params.get("InstanceId") for state in group.instances)
    ]
    for group in groups:
        tags = {tag["Key"]: tag.get("Value", "") for tag in group.tags}
        yield call.action, group.arn, resource_tags(call, tags) | request_tags(call)
    if not groups:
        yield call.action, "*", request_tags(call)


def resource_tags(call: Call, tags: dict[str, str]) -> Context:
    return {f"{who}:resourcetag/{key.lower()}": [tags[key]] for key in tags for who in ("aws", call.service)}


def request_tags(call: Call) -> Context:
    context: Context = {}
    for name, key in call.params.items():
        if re.fullmatch(r"(.*\.)?Tags?\.(member\.)?\d+\.Key", name):
            context[f"aws:requesttag/{key.lower()}"] = [call.params.get(name.removesuffix("Key") + "Value", "")]
            context.setdefault("aws:tagkeys", []).append(key)
    return context
