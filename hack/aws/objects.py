"""Sends large objects from their files. moto would hold several copies of each in memory."""

import os
import re
from collections.abc import Callable
from dataclasses import replace

from moto.s3.models import s3_backends

from calls import Call, Reply

LARGE = 1 << 20


def get(call: Call, ask_moto: Callable[[Call], Reply]) -> Reply:
    bucket = s3_backends[call.account]["aws"].buckets.get(call.bucket)
    key = bucket.keys.get(call.key) if bucket else None
    size = getattr(key, "contentsize", 0)
    span = re.fullmatch(r"bytes=(\d+)-(\d*)", call.headers.get("Range", "bytes=0-"))
    if not key or size <= LARGE or not span or int(span[1]) >= size or call.params.keys() - {"x-id"}:
        return ask_moto(call)
    ranged = "Range" in call.headers
    del call.headers["Range"]
    reply = ask_moto(replace(call, method="HEAD"))
    if reply.status != 200:
        return ask_moto(call)
    first, last = int(span[1]), min(int(span[2] or size), size - 1)
    if ranged:
        reply.headers = {name: value for name, value in reply.headers.items() if "checksum" not in name.lower()}
        reply.status, reply.headers["Content-Range"] = 206, f"bytes {first}-{last}/{size}"
    key._value_buffer.flush()
    reply.file = os.dup(key._value_buffer.fileno()), first, last - first + 1
    return reply
