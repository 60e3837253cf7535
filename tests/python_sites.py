"""Runs `hansa.serve` in a process of its own, on loopback, and approves what it is asked."""

import re
import signal

import pytest
from conftest import ROOT, kill, start_python

import hansa

# A site may take a thread, so that several can share one import of PyTorch.
PRELUDE = """
import sys, threading
sys.path[:0] = [{tests!r}, {tests!r} + "/python", {tests!r} + "/interop"]
import numpy as np
import hansa
def serve(name, *data, **options):
    options = dict(listen="127.0.0.1:0", insecure=True, name=name, state=name) | options
    hansa.serve(*data, **options)
def start(name, *data, **options):
    threading.Thread(target=serve, args=(name, *data), kwargs=options, daemon=True).start()
    input()
"""


class PythonSites:
    """The code calls `start` or `serve` once for each name, in that order."""

    def __init__(self, folder, code, *names):
        self.folder, self.addresses = folder, {}
        script = PRELUDE.format(tests=str(ROOT / "tests")) + code
        with (folder / f"{names[0]}.log").open("a") as log:
            self.process = start_python("-c", script, cwd=folder, stdin=-1, stderr=log)
        self.log = (folder / f"{names[0]}.log").read_text
        for at, name in enumerate(names):
            print(file=self.process.stdin, end="\n" * (at > 0), flush=True)
            while (line := self.process.stdout.readline()).startswith("Connected"):
                pass
            if (found := re.fullmatch(r"Listening on (.*)\.\n", line)) is None:
                self.kill()
                pytest.fail(line + self.log())
            self.addresses[name] = found[1]

    def at(self, *names):
        return {"workers": [self.addresses[name] for name in names], "progress": False}

    def owner(self, name, *words):
        return hansa.command("site", *words, state=self.folder / name, progress=False)

    def approved(self, names, job):
        """Runs a job, which must wait for the owners, and runs it again once they approve."""
        for name in names:
            waiting = [x for x in self.owner(name, "requests") if "id" in x]
            if not waiting:
                with pytest.raises(hansa.errors.HansaError, match="approve"):
                    job()
                waiting = self.owner(name, "requests")
            self.owner(name, "approve", *(request["id"] for request in waiting))
        return job()

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        output, _ = self.process.communicate(timeout=120)
        return self.process.returncode, output

    def kill(self):
        kill(self.process)
        for pipe in self.process.stdin, self.process.stdout:
            pipe.close()
