"""One request to AWS, its reply, and errors in each protocol's form."""

import json
import re
import uuid
from dataclasses import dataclass, field
from email.message import Message
from functools import cache
from typing import Any
from urllib.parse import parse_qsl, unquote
from xml.sax.saxutils import escape

from moto.core.utils import get_service_model

READ_VERBS = ("Describe", "Get", "List", "Head")


class Refusal(Exception):
    """An error that AWS gives."""

    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(f"{code}: {message}")
        self.code, self.message, self.status = code, message, status


@dataclass
class Reply:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    # A descriptor, offset and length, to be sent in place of the body and closed.
    file: tuple[int, int, int] | None = None


@dataclass
class Call:
    method: str
    # The path and query are encoded, as they were sent.
    path: str
    query: str
    headers: Message
    body: bytes
    # The service is the name in the signature, and model is botocore's for its API.
    service: str = "-"
    model: str = ""
    region: str = ""
    action: str = "-"
    account: str = "-"
    principal: str = "-"
    params: dict[str, str] = field(default_factory=dict)

    def identify(self, service: str, region: str) -> None:
        self.service = self.model = service
        self.region = region
        self.params = dict(parse_qsl(self.query, keep_blank_values=True))
        if target := self.headers.get("X-Amz-Target"):
            self.action = target.rpartition(".")[2]
        elif service in ("s3", "route53"):
            if service == "s3" and self.path.startswith("/v20180820/"):
                self.model = "s3control"
            self.action = self.rest_action()
        else:
            self.params.update(parse_qsl(self.body.decode(errors="replace"), keep_blank_values=True))
            self.action = self.params.get("Action", "-")
            if service == "elasticloadbalancing":
                self.model = "elb" if self.params.get("Version") == "2012-06-01" else "elbv2"

    def rest_action(self) -> str:
        path = self.path.removesuffix("/") if self.model != "s3" or not self.key else self.path
        for method, pattern, words, headers, name in routes(self.model):
            if (
                method == self.method
                and pattern.fullmatch(path)
                and words <= self.params.keys()
                and all(header in self.headers for header in headers)
            ):
                return name
        return "-"

    @property
    def writes(self) -> bool:
        return not self.action.startswith(READ_VERBS)

    @property
    def is_query(self) -> bool:
        return "Action" in self.params and self.service != "s3"

    @property
    def bucket(self) -> str:
        return unquote(self.path[1:].partition("/")[0])

    @property
    def key(self) -> str:
        return unquote(self.path[1:].partition("/")[2])

    def values(self, pattern: str) -> list[str]:
        """Returns the parameters whose names match."""
        return [value for name, value in self.params.items() if re.fullmatch(pattern, name)]

    def refuse(self, refusal: Refusal) -> Reply:
        detail = f"<Code>{refusal.code}</Code><Message>{escape(refusal.message)}</Message>"
        number, kind = uuid.uuid4(), "text/xml"
        if "X-Amz-Target" in self.headers:
            body, kind = json.dumps({"__type": refusal.code, "message": refusal.message}), "application/x-amz-json-1.1"
        elif self.model == "ec2":
            body = f"<Response><Errors><Error>{detail}</Error></Errors><RequestID>{number}</RequestID></Response>"
        elif self.model in ("s3", ""):
            body = f"<Error>{detail}<RequestId>{number}</RequestId></Error>"
        else:
            error = f"<Error><Type>Sender</Type>{detail}</Error>"
            body = f"<ErrorResponse>{error}<RequestId>{number}</RequestId></ErrorResponse>"
        return Reply(refusal.status, {"Content-Type": kind}, body.encode())


def operation(call: Call) -> Any:
    return get_service_model(call.model).operation_model(call.action)


@cache
def routes(model: str) -> list[tuple[str, re.Pattern[str], set[str], list[str], str]]:
    """Returns a REST API's operations, the most particular first."""
    found = []
    service = get_service_model(model)
    for name in service.operation_names:
        one = service.operation_model(name)
        if one.deprecated or name == "ListDirectoryBuckets":
            continue
        path, _, query = one.http["requestUri"].partition("?")
        words, headers = {word.partition("=")[0] for word in query.split("&") if word}, []
        for member in one.input_shape.required_members if one.input_shape else []:
            place = one.input_shape.members[member].serialization
            if place.get("location") == "querystring":
                words.add(place["name"])
            elif place.get("location") == "header":
                headers.append(place["name"])
        pattern = re.sub(r"\{\w+\}", "[^/]+", re.sub(r"\{\w+\+\}", ".+", path.removesuffix("/")))
        found.append((one.http["method"], re.compile(pattern), words, headers, name))
    return sorted(found, key=lambda route: (-len(route[2]) - len(route[3]), -len(route[1].pattern)))
