"""Accounts, and whom an access key stands for."""

import itertools
import json
from dataclasses import dataclass
from typing import Any

from moto.ec2.models import ec2_backends
from moto.iam.models import iam_backends
from moto.s3.models import s3_backends
from moto.sts.models import sts_backends

from calls import Call, Refusal
from signatures import Signature

REGION = "us-east-1"
USER = "lab"
EVERYTHING = json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]})

numbers = itertools.count(123456789012)
# The accounts whose instances boot.
with_machines: set[str] = set()


@dataclass
class Principal:
    account: str
    # Such as user/lab or assumed-role/ROLE/SESSION.
    name: str
    secret: str
    token: str | None
    # moto's user or role.
    owner: Any
    # The condition keys that describe it, in lower case.
    context: dict[str, list[str]]

    @property
    def arn(self) -> str:
        return f"arn:aws:{'sts' if self.token else 'iam'}::{self.account}:{self.name}"

    def policies(self) -> list[Any]:
        documents = list(self.owner.policies.values())
        for policy in self.owner.managed_policies.values():
            documents += [version.document for version in policy.versions if version.is_default]
        return [json.loads(document) for document in documents]


def create(machines: bool) -> dict[str, str]:
    """Makes an account with an administrator and a bucket."""
    account = str(next(numbers))
    if machines:
        with_machines.add(account)
    iam = iam_backends[account]["aws"]
    iam.create_user(REGION, USER)
    iam.put_user_policy(USER, "everything", EVERYTHING)
    key = iam.create_access_key(USER)
    bucket = f"clusters-{account}"
    s3_backends[account]["aws"].create_bucket(bucket, REGION)
    return {"ID": account, "Key": key.access_key_id, "Secret": key.secret_access_key, "Bucket": bucket}


def close(account: str) -> None:
    """Frees what costs the lab something: machines, volumes and objects."""
    with_machines.discard(account)
    for region in list(ec2_backends[account]):
        del ec2_backends[account][region]
    for bucket in s3_backends[account]["aws"].buckets.values():
        for _, versions in bucket.keys.iterlists():
            for version in versions:
                getattr(version, "dispose", lambda: None)()
        bucket.keys.clear()


def find(call: Call, signature: Signature) -> Principal:
    found = session(signature.key) if signature.key.startswith("ASIA") else user(signature.key)
    if found and found.token == signature.token:
        return found
    if call.service == "ec2":
        raise Refusal("AuthFailure", "AWS was not able to validate the provided access credentials", 401)
    if call.service == "s3":
        raise Refusal("InvalidAccessKeyId", "The AWS Access Key Id you provided does not exist in our records.", 403)
    raise Refusal("InvalidClientTokenId", "The security token included in the request is invalid.", 403)


def user(key: str) -> Principal | None:
    for account, _, iam in iam_backends.iter_backends():
        for owner in iam.users.values():
            for known in owner.access_keys:
                if known.access_key_id == key and known.status == "Active":
                    context = {"aws:userid": [owner.id], "aws:username": [owner.name], "aws:principalarn": [owner.arn]}
                    return Principal(account, f"user/{owner.name}", known.secret_access_key, None, owner, context)
    return None


def session(key: str) -> Principal | None:
    for account, _, sts in sts_backends.iter_backends():
        for assumed in sts.assumed_roles:
            if assumed.access_key_id != key:
                continue
            for role in iam_backends[account]["aws"].roles.values():
                if role.arn == assumed.role_arn:
                    context = {"aws:userid": [assumed.user_id], "aws:principalarn": [role.arn]}
                    if source := getattr(assumed, "instance_arn", None):
                        context["ec2:sourceinstancearn"] = [source]
                    name = f"assumed-role/{role.name}/{assumed.session_name}"
                    return Principal(account, name, assumed.secret_access_key, assumed.session_token, role, context)
    return None


def instance_profile(instance: Any) -> Any:
    association = instance.ec2_backend.iam_instance_profile_associations.get(instance.id)
    return association.iam_instance_profile if association else None


def instance_credentials(instance: Any) -> dict[str, str] | None:
    """Returns what EC2 gives an instance whose profile has a role that trusts EC2."""
    profile, ec2 = instance_profile(instance), instance.ec2_backend
    if not profile or not profile.roles or "ec2.amazonaws.com" not in profile.roles[0].assume_role_policy_document:
        return None
    role = profile.roles[0]
    assumed = getattr(instance, "session", None)
    if not assumed or assumed.role_arn != role.arn:
        sts = sts_backends[ec2.account_id]["aws"]
        assumed = instance.session = sts.assume_role(ec2.region_name, instance.id, role.arn, None, 6 * 3600, None)
        assumed.instance_arn = f"arn:aws:ec2:{ec2.region_name}:{ec2.account_id}:instance/{instance.id}"
    return {"Role": role.name, "Key": assumed.access_key_id, "Secret": assumed.secret_access_key} | {
        "Token": assumed.session_token
    }
