"""Signature Version 4, checked as AWS does."""

import hashlib
import hmac
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, quote, unquote

from calls import Call, Refusal

ALGORITHM = "AWS4-HMAC-SHA256"
SKEW = timedelta(minutes=15)


@dataclass
class Signature:
    key: str
    # The day, region, service and aws4_request.
    scope: list[str]
    headers: list[str]
    value: str
    time: str
    token: str | None
    lifetime: timedelta | None


def read(call: Call) -> Signature:
    query = dict(parse_qsl(call.query))
    if "X-Amz-Signature" in query:
        fields = {name.removeprefix("X-Amz-"): value for name, value in query.items()}
    else:
        fields = dict(re.findall(r"(\w+)=([^,\s]+)", call.headers.get("Authorization", "")))
        fields |= {name: value for name in ("Date", "Security-Token") if (value := call.headers["X-Amz-" + name])}
    key, *scope = fields.get("Credential", "").split("/")
    if len(scope) != 4 or not fields.keys() >= {"SignedHeaders", "Signature", "Date"}:
        raise Refusal("MissingAuthenticationToken", "Request is missing Authentication Token", 403)
    lifetime = timedelta(seconds=int(fields.get("Expires", 900))) if "X-Amz-Signature" in query else None
    headers = fields["SignedHeaders"].split(";")
    return Signature(key, scope, headers, fields["Signature"], fields["Date"], fields.get("Security-Token"), lifetime)


def check(call: Call, signature: Signature, secret: str) -> None:
    age = datetime.now(UTC) - datetime.strptime(signature.time, "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC)
    if not -SKEW < age < (signature.lifetime or SKEW):
        code = {"s3": "RequestTimeTooSkewed", "ec2": "RequestExpired"}.get(call.service, "SignatureDoesNotMatch")
        raise Refusal(code, f"Signature expired: {signature.time} is too far from the current time.", 403)

    key = ("AWS4" + secret).encode()
    for part in signature.scope:
        key = hmac.digest(key, part.encode(), "sha256")
    digest = hashlib.sha256(canonical_request(call, signature).encode()).hexdigest()
    text = "\n".join([ALGORITHM, signature.time, "/".join(signature.scope), digest])
    if "host" not in signature.headers or hmac.digest(key, text.encode(), "sha256").hex() != signature.value:
        if call.service == "ec2":
            raise Refusal("AuthFailure", "AWS was not able to validate the provided access credentials", 401)
        message = "The request signature we calculated does not match the signature you provided."
        raise Refusal("SignatureDoesNotMatch", message, 403)


def canonical_request(call: Call, signature: Signature) -> str:
    pairs = parse_qsl(call.query, keep_blank_values=True)
    query = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in pairs if name != "X-Amz-Signature")
    headers = [
        name + ":" + ",".join(" ".join(value.split()) for value in call.headers.get_all(name, []))
        for name in signature.headers
    ]
    return "\n".join(
        [
            call.method,
            quote(unquote(call.path) if call.service == "s3" else call.path),
            "&".join(f"{name}={value}" for name, value in query),
            *headers,
            "",
            ";".join(signature.headers),
            payload_hash(call, signature),
        ]
    )


def payload_hash(call: Call, signature: Signature) -> str:
    if call.service != "s3":
        return hashlib.sha256(call.body).hexdigest()
    if signature.lifetime:
        return "UNSIGNED-PAYLOAD"
    claim = call.headers.get("X-Amz-Content-Sha256")
    if claim is None:
        raise Refusal("InvalidRequest", "Missing required header for this request: x-amz-content-sha256")
    if not claim.startswith(("UNSIGNED-", "STREAMING-")) and claim != hashlib.sha256(call.body).hexdigest():
        message = "The provided 'x-amz-content-sha256' header does not match what was computed."
        raise Refusal("XAmzContentSHA256Mismatch", message)
    return claim
