"""What happens to each request before and after moto has it."""

import io
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any, TextIO
from urllib.parse import unquote, urlencode

from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app

import access
import accounts
import lists
import objects
import signatures
from calls import Call, Refusal, Reply
from patching import checks

moto = DomainDispatcherApplication(create_backend_app)


class Gate:
    def __init__(self, log: TextIO) -> None:
        self.log = log
        # moto has no locks. One request at a time also makes S3's conditional writes atomic.
        self.turn = threading.Condition()
        # Counts the writes that may have changed a machine or a network.
        self.changes = 0
        self.tokens: dict[tuple[str, ...], tuple[dict[str, str], Reply]] = {}

    def serve(self, call: Call) -> Reply:
        try:
            signature = signatures.read(call)
            with self.turn:
                call.identify(signature.scope[2], signature.scope[1])
                principal = accounts.find(call, signature)
            call.account, call.principal = principal.account, principal.name
            signatures.check(call, signature, principal.secret)
            # moto routes by this header, which a presigned request lacks.
            del call.headers["Authorization"]
            scope = "/".join([signature.key, *signature.scope])
            call.headers["Authorization"] = f"{signatures.ALGORITHM} Credential={scope}, Signature={signature.value}"
            with self.turn:
                reply = self.carry_out(call, principal)
        except Refusal as refusal:
            reply = call.refuse(refusal)
        except Exception as failure:
            traceback.print_exc()
            # Clients would repeat a 500, and hide the lab's fault.
            reply = call.refuse(Refusal("NotImplemented", f"The lab failed at {call.action}: {failure!r}"))
        kind = "write" if call.writes else "read"
        line = [
            call.method,
            call.service,
            call.action,
            call.principal,
            str(reply.status),
            kind,
            call.account,
            call.path,
        ]
        with self.turn:
            self.log.write(" ".join(line) + "\n")
        return reply

    def carry_out(self, call: Call, principal: accounts.Principal) -> Reply:
        access.require(call, principal)
        if call.writes and call.service != "s3" and call.account in accounts.with_machines:
            self.note_change()
        lists.cap_rest_page(call)
        if call.model != "s3":
            return lists.paged(call, lambda: lists.lagging(call, lambda: self.once(call)))
        reply = objects.get(call, ask_moto) if call.action == "GetObject" else ask_moto(call)
        if reply.status == 404 and call.action in ("GetObject", "HeadObject") and b"NoSuchBucket" not in reply.body:
            access.require_listing(call, principal)
        return reply

    def note_change(self) -> None:
        self.changes += 1
        self.turn.notify_all()

    def once(self, call: Call) -> Reply:
        """Answers a repeated ClientToken with the first result."""
        token = call.params.get("ClientToken")
        if not token:
            return ask_moto(call)
        if len(token) > 64:
            raise Refusal("InvalidParameterValue", "A client token has at most 64 characters.")
        key = call.account, call.region, call.action, token
        if key not in self.tokens:
            reply = ask_moto(call)
            if reply.status != 200:
                return reply
            self.tokens[key] = call.params, reply
        params, reply = self.tokens[key]
        if params != call.params:
            raise Refusal("IdempotentParameterMismatch", "Arguments on this idempotent request are inconsistent.")
        return reply


def ask_moto(call: Call) -> Reply:
    for check in checks.get((call.model, call.action), []):
        check(call)
    environ: dict[str, Any] = {
        "HTTP_" + name.upper().replace("-", "_"): value
        for name, value in call.headers.items()
        if name.lower() not in ("content-length", "content-type", "transfer-encoding", "user-agent")
    }
    method, query, body, kind = call.method, call.query, call.body, call.headers.get("Content-Type", "")
    if call.is_query:
        method, query, body, kind = "POST", "", urlencode(call.params).encode(), "application/x-www-form-urlencoded"
    elif "form-urlencoded" in kind:
        kind = "binary/octet-stream"
    environ |= {
        "REQUEST_METHOD": method,
        "PATH_INFO": unquote(call.path, "latin-1"),
        "QUERY_STRING": query,
        "RAW_URI": f"{call.path}?{query}".removesuffix("?"),
        "CONTENT_TYPE": kind,
        "CONTENT_LENGTH": str(len(body)),
        "SERVER_NAME": "localhost",
        "SERVER_PORT": "80",
        "SERVER_PROTOCOL": "HTTP/1.1",
        "HTTP_HOST": "localhost",
        "HTTP_X_MOTO_ACCOUNT_ID": call.account,
        "wsgi.url_scheme": "http",
        "wsgi.input": io.BytesIO(body),
        "wsgi.errors": sys.stderr,
    }
    reply = Reply(0)

    def start(status: str, headers: list[tuple[str, str]]) -> Callable[[bytes], None]:
        reply.status, reply.headers = int(status[:3]), dict(headers)
        return lambda _: None

    reply.body = b"".join(moto(environ, start))
    return reply
