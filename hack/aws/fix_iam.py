"""IAM and Route 53 as AWS has them."""

import json
import re
from functools import cache
from typing import Any

from moto.core import responses
from moto.iam.aws_managed_policies import aws_managed_policies_data
from moto.iam.models import AWSManagedPolicy, iam_backends

from calls import Call, Refusal
from patching import before

# moto lists the methods of a class at each request, which takes longer than most requests do.
responses.method_names_from_class = cache(responses.method_names_from_class)


@cache
def managed_policies() -> Any:
    return json.loads(aws_managed_policies_data)


@before("iam", "AttachRolePolicy", "AttachUserPolicy", "GetPolicy")
def load_managed_policy(call: Call) -> None:
    """Loading all of them would take seconds for each account."""
    arn, iam = call.params["PolicyArn"], iam_backends[call.account]["aws"]
    name = arn.rpartition("/")[2]
    if arn.startswith("arn:aws:iam::aws:") and arn not in iam.managed_policies and name in managed_policies():
        policy = AWSManagedPolicy.from_data(name, call.account, "aws", managed_policies()[name])
        iam.managed_policies[policy.arn] = policy


@before("iam", "CreateRole", "CreateInstanceProfile")
def check_name(call: Call) -> None:
    name, limit = call.params.get("RoleName"), 64
    if name is None:
        name, limit = call.params["InstanceProfileName"], 128
    if not re.fullmatch(rf"[\w+=,.@-]{{1,{limit}}}", name):
        raise Refusal("ValidationError", f"The name '{name}' must have 1 to {limit} letters, digits or _+=,.@-")


@before("iam", "PutRolePolicy")
def check_policy_size(call: Call) -> None:
    role = iam_backends[call.account]["aws"].roles
    others: Any = next((one.policies for one in role.values() if one.name == call.params["RoleName"]), {})
    documents = dict(others) | {call.params["PolicyName"]: call.params["PolicyDocument"]}
    if len(re.sub(r"\s", "", "".join(documents.values()))) > 10240:
        raise Refusal("LimitExceeded", "Maximum policy size of 10240 bytes exceeded for the role", 409)


@before("route53", "CreateHostedZone")
def do_without_comment(call: Call) -> None:
    if b"<Comment" not in call.body:
        call.body = call.body.replace(b"<HostedZoneConfig>", b"<HostedZoneConfig><Comment/>")
