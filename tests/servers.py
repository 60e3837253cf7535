"""Starts `hansa serve` on loopback, and puts a watching proxy in front of it."""

import contextlib
import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from conftest import HANSA, kill, overriding, run
from safetensors.numpy import load_file
from wire import channel_to


class Server:
    def __init__(self, folder, *words):
        self.words, self.address, self.placeholder = words, "127.0.0.1:0", None
        folder.mkdir()
        self.folder = folder
        self.start()

    def start(self):
        state = ["--state", self.folder] if "--data" in self.words else []
        state += ["--insecure"] * (bool(state) and "--tls" not in self.words)
        command = [
            HANSA,
            "serve",
            "--json",
            "--listen",
            self.address,
            *overriding(state, *self.words),
        ]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), stdout=subprocess.PIPE, stderr=log
            )
        with self.process.stdout as output:
            self.address = json.loads(output.readline() or pytest.fail(self.log()))["listening"]

    def log(self):
        return (self.folder / "log").read_text()

    def kill(self):
        kill(self.process)
        if self.placeholder is None:
            # Bound but not listening, it keeps other tests off the port until the server is back.
            self.placeholder = socket.socket()
            self.placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            with contextlib.suppress(OSError):
                self.placeholder.bind(("127.0.0.1", int(self.address.rsplit(":")[-1])))

    def resident_kb(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0])


class Proxy(grpc.GenericRpcHandler):
    """Passes calls on, and keeps them. `before(method, request)` may give another request."""

    def __init__(self, server, before=lambda method, request: None):
        self.before, self.calls = before, []
        self.channel = channel_to(server.address)
        self.server = grpc.server(ThreadPoolExecutor(8), [self])
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def service(self, details):
        def forward(request, context):
            method = details.method.rsplit("/")[-1]
            try:
                reply = self.channel.unary_unary(details.method)(
                    self.before(method, request) or request
                )
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())
            self.calls.append((method, request, reply))
            return reply

        return grpc.unary_unary_rpc_method_handler(forward)

    def kill(self):
        self.server.stop(0)
        self.channel.close()


class Network:
    """Everything that one test has started."""

    def __init__(self, folder):
        self.folder, self.started = folder, []

    def serve(self, *words):
        self.started.append(Server(self.folder / f"server{len(self.started)}", *words))
        return self.started[-1]

    def proxy(self, *arguments):
        self.started.append(Proxy(*arguments))
        return self.started[-1]

    def sites(self, files, *words):
        return [self.serve("--data", file, *words) for file in files]

    def trusting_sites(self, files, *words):
        return self.sites(files, "--trust-coordinator", *words)

    def close(self):
        for each in self.started:
            each.kill()
        for server in (each for each in self.started if isinstance(each, Server)):
            server.placeholder.close()
            assert "Sanitizer" not in server.log(), server.log()


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def workers(*servers):
    return ["--workers", ",".join(server.address for server in servers)]


def distance(first, second):
    """The largest difference between two runs' weights."""
    a, b = (load_file(folder / "model.safetensors") for folder in (first, second))
    assert a.keys() == b.keys()
    return max(np.abs(a[name] - b[name]).max() for name in a)


def enrol(folder, authority):
    """Makes a key and its certificate, and gives the fingerprint."""
    fingerprint = run("certs", "request", folder).stdout.strip()
    run("certs", "sign", folder, "--authority", authority)
    return fingerprint


def status_of(action):
    with pytest.raises(grpc.RpcError) as caught:
        action()
    return caught.value.code().name, caught.value.details()
