"""Usage: serve.py ADDRESS:PORT CONTROL_ADDRESS:PORT LOG

Serves AWS's APIs from moto until standard input ends. The control address is for the lab and its tests.
"""

import contextlib
import importlib
import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

# moto reads these when it is imported.
os.environ |= {
    "MOTO_ALLOW_NONEXISTENT_REGION": "true",
    "MOTO_DISABLE_GLOBAL_CORS": "true",
    "MOTO_EC2_LOAD_DEFAULT_AMIS": "false",
    "MOTO_S3_DEFAULT_KEY_BUFFER_SIZE": str(1 << 20),
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "unused",
    "AWS_SECRET_ACCESS_KEY": "unused",
}

import accounts  # noqa: E402
import inventory  # noqa: E402
import world  # noqa: E402
from calls import Call, Reply  # noqa: E402
from gate import Gate  # noqa: E402

CORRECTIONS = ["images", "fix_balancers", "fix_groups", "fix_iam", "fix_instances", "fix_networks"]
# How long the watcher's question may wait for a change, in seconds.
LONG_POLL = 30


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, address: str, handler: type[BaseHTTPRequestHandler], gate: Gate) -> None:
        host, _, port = address.partition(":")
        self.gate = gate
        super().__init__((host, int(port)), handler)

    def server_bind(self) -> None:
        # HTTPServer would look up the address's name.
        self.socket.bind(self.server_address)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def answer(self, call: Call) -> Reply:
        return self.server.gate.serve(call)

    def handle(self) -> None:
        # Tests kill their clients, and their machines.
        with contextlib.suppress(ConnectionError, TimeoutError):
            super().handle()

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        self.send(self.answer(Call(self.command, path, query, self.headers, self.read_body())))

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

    def read(self, size: int) -> bytes:
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionResetError
        return data

    def read_body(self) -> bytes:
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0] or b"0", 16):
            chunks.append(self.read(size + 2)[:-2])
        self.read(2)
        return b"".join(chunks)

    def send(self, reply: Reply) -> None:
        headers = {name.title(): value for name, value in reply.headers.items()}
        if self.command != "HEAD":
            headers["Content-Length"] = str(reply.file[2] if reply.file else len(reply.body))
        self.send_response_only(reply.status)
        for name, value in (headers | {"Date": self.date_time_string()}).items():
            self.send_header(name, value)
        if not reply.file:
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else reply.body)
            return
        descriptor, offset, length = reply.file
        with open(descriptor, "rb") as file:
            self.end_headers()
            self.connection.sendfile(file, offset, length)


class Control(Handler):
    def answer(self, call: Call) -> Reply:
        gate = self.server.gate
        result: Any = None
        with gate.turn:
            match call.method, *call.path.split("/")[1:]:
                case "POST", "accounts":
                    result = accounts.create(call.query == "machines=true")
                case "GET", "accounts", account:
                    result = inventory.describe(account)
                case "DELETE", "accounts", account:
                    accounts.close(account)
                    gate.note_change()
                case "GET", "credentials", instance:
                    result = world.credentials(instance)
                case "GET", "world", seen:
                    gate.turn.wait_for(lambda: str(gate.changes) != seen, LONG_POLL)
                    result = world.describe() | {"Changes": gate.changes}
                case _:
                    return Reply(404)
        return Reply(200, {"Content-Type": "application/json"}, json.dumps(result).encode())


def main(address: str, control: str, log: str) -> None:
    for module in CORRECTIONS:
        importlib.import_module(module)
    # Appending lets a test empty the log.
    with open(log, "a", buffering=1) as file:
        gate = Gate(file)
        for server in Server(address, Handler, gate), Server(control, Control, gate):
            threading.Thread(target=server.serve_forever, daemon=True).start()
        sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
