"""Starts a hub and its sites on loopback, with relays and proxies to put between them."""

import asyncio
import contextlib
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from conftest import HANSA, kill, last, lines
from wire import Message, channel_to, field

HUB = "/hansa.v1.Hub/"
VERSION = field(1, field(1, 1) + field(2, "1.0.0"))


def until(holds, seconds=120):
    """Gives the first true value. The limit is only so that a failure ends."""
    end = time.monotonic() + seconds
    while not (value := holds()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)
    return value


class Process:
    """A command that runs until it is killed, with all that it prints in one file."""

    def __init__(self, log, *words, env=None):
        self.path, self.words = log, words
        plain = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        self.env = {**plain, **(env or {})}
        self.start()

    def start(self, *words):
        with self.path.open("a") as log:
            self.before = log.tell()
            command = [HANSA, *map(str, words or self.words)]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self.env)

    def log(self):
        """Since it was last started."""
        return self.path.read_bytes()[self.before :].decode()

    def says(self, words):
        until(lambda: words in self.log() or self.process.poll() is not None)
        assert words in self.log(), self.log()

    def ends(self, status):
        assert self.process.wait(120) == status, self.log()
        return self.log()

    def kill(self):
        kill(self.process)


class Site(Process):
    def __init__(self, state, file, invitation, *words, env=None):
        self.state, self.later = state, ["serve", "--data", file, "--state", state]
        log = state.with_suffix(".log")
        super().__init__(log, *self.later, "--join", invitation, *words, env=env)

    def restart(self, *words):
        self.kill()
        self.start(*self.later, *words)

    def owner(self, *words):
        return lines("site", *words, "--state", self.state)

    def status(self):
        return self.owner("status")[0]

    def waiting(self):
        return until(lambda: self.owner("requests"))[0]


class Hub(Process):
    def __init__(self, folder, *words):
        self.folder, self.sites, self.others = folder, [], []
        self.flag = ["--hub", folder]
        super().__init__(folder.with_suffix(".log"), "hub", folder, "--listen=127.0.0.1:0", *words)
        self.says("Listening")
        self.address = self.registry()["listen"]
        # Bound but not listening, it keeps other tests off the port while the hub is down.
        self.placeholder = None

    def kill(self):
        super().kill()
        if self.placeholder is None:
            self.placeholder = socket.socket()
            self.placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            with contextlib.suppress(OSError):
                self.placeholder.bind(("127.0.0.1", int(self.address.rsplit(":")[-1])))

    def restart(self):
        self.kill()
        self.start()
        self.says("Listening")

    def registry(self):
        return json.loads((self.folder / "hub.json").read_text())

    def status(self):
        return last("hub", self.folder, "--status")

    def invite(self, *names):
        return [Path(each["invitation"]) for each in lines("invite", self.folder, *names)]

    def serve(self, file, invitation, *words, name=None, env=None):
        state = self.folder.with_name(f"{self.folder.name}-{name or invitation.stem}")
        self.others.append(Site(state, file, invitation, *words, env=env))
        return self.others[-1]

    def join(self, files, *words, confirms=True):
        invitations = self.invite(*(file.stem for file in files))
        joined = [self.serve(f, i, *words) for f, i in zip(files, invitations, strict=True)]
        self.sites += joined
        for site in self.sites:
            site.says("Connected")
        if confirms:
            self.confirm()
        return joined

    def confirm(self):
        code = self.status()["roster_code"]
        for site in self.sites:
            until(lambda site=site: site.status().get("roster_code") == code)
            site.owner("confirm", code)

    def command(self, *words):
        """An analyst's command, in the background."""
        log = self.folder.with_name(f"command{len(self.others)}.log")
        self.others.append(Process(log, *words, *([] if "--hub" in words else self.flag)))
        return self.others[-1]

    def channel(self, site=None):
        """As that site, or as the hub's own coordinator, or with False as a stranger."""
        own = self.registry()
        pair = [own["key"], own["certificate"]] if site is None else []
        if site:
            saved = json.loads((site.state / "hub/membership.json").read_text())
            pair = [(site.state / "hub/key.pem").read_text(), saved["certificate"]]
        pems = [pem.encode() for pem in [own["authority"], *pair]]
        return channel_to(self.address, grpc.ssl_channel_credentials(*pems))

    def close(self):
        for each in [self, *self.others]:
            each.kill()
        self.placeholder.close()
        for each in [self, *self.others]:
            if isinstance(each, Process):
                assert "Sanitizer" not in each.path.read_text(), each.path.read_text()


class Watcher(grpc.GenericRpcHandler):
    """Stands between analysts and a hub. `after(site, phase)` runs once a site has answered, and if
    it gives True, the answer is lost. `before` runs before the call is passed on."""

    def __init__(self, hub, before=lambda site, phase: None, after=lambda site, phase: None):
        self.hub, self.before, self.after, self.calls = hub, before, after, []
        own = hub.registry()
        pair = own["key"].encode(), own["certificate"].encode()
        self.server = grpc.server(ThreadPoolExecutor(32), [self])
        port = self.server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
        self.server.start()
        self.channel = hub.channel()
        folder = hub.folder.with_name(f"watched{len(hub.others)}")
        shutil.copytree(hub.folder, folder)
        (folder / "hub.json").write_text(json.dumps({**own, "local_address": f"127.0.0.1:{port}"}))
        self.flag = ["--hub", folder]
        hub.others.append(self)

    def service(self, details):
        def forward(request, context):
            call = Message(request) if details.method.endswith("Relay") else Message(b"")
            site, phase = call.get(2).decode(), call.get(7).decode().rsplit("/")[-1]
            phase += str(call[8].get(3, 0)) if phase == "Mask" else ""
            self.before(site, phase)
            try:
                reply = self.channel.unary_unary(details.method)(request, wait_for_ready=True)
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())
            self.calls.append((site, phase))
            if self.after(site, phase):
                context.abort(grpc.StatusCode.UNAVAILABLE, "the connection broke")
            return reply

        return grpc.unary_unary_rpc_method_handler(forward)

    def kill(self):
        self.server.stop(0)
        self.channel.close()


class Relay:
    """Passes connections on to one loopback address, each way after half of `delay` seconds. With
    `is_proxy`, it first reads an HTTP CONNECT, and keeps that in `asked`."""

    def __init__(self, address, delay=0.0, is_proxy=False):
        self.port, self.delay, self.is_proxy = int(address.rsplit(":")[-1]), delay, is_proxy
        self.asked, self.writers = [], []
        self.loop = asyncio.new_event_loop()
        self.server = self.loop.run_until_complete(asyncio.start_server(self.take, "127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.server.sockets[0].getsockname()[1]}"
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    async def take(self, reader, writer):
        with contextlib.suppress(OSError, EOFError), contextlib.closing(writer):
            if self.is_proxy:
                self.asked.append((await reader.readuntil(b"\r\n\r\n")).decode())
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
            self.writers += [writer, far_writer]
            await asyncio.gather(self.pump(reader, far_writer), self.pump(far_reader, writer))

    async def pump(self, reader, writer):
        due = 0.0
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 20):
                due = max(due + 1e-6, self.loop.time() + self.delay / 2)
                self.loop.call_at(due, lambda data=data: writer.is_closing() or writer.write(data))
        await asyncio.sleep(self.delay)
        writer.close()

    def cut(self):
        for writer in self.writers:
            self.loop.call_soon_threadsafe(writer.transport.abort)

    def kill(self):
        self.cut()
        self.loop.call_soon_threadsafe(self.server.close)


def readdress(invitation, address):
    invitation.write_text(json.dumps({**json.loads(invitation.read_text()), "hub": address}))
    return invitation


def listening_ports(pid):
    """Of every kind: TCP that listens, and any UDP or Unix socket that has an address."""
    own = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            own.add(str(link.readlink()).removeprefix("socket:[").removesuffix("]"))
    found = []
    for kind in "tcp", "tcp6", "udp", "udp6", "unix":
        table = Path(f"/proc/{pid}/net/{kind}")
        for row in map(str.split, table.read_text().splitlines()[1:] if table.exists() else []):
            if kind == "unix" and row[6] in own and len(row) > 7:
                found.append(row[7])
            if kind != "unix" and row[9] in own and (row[3] == "0A" or kind.startswith("udp")):
                found.append(int(row[1].split(":")[1], 16))
    return found
