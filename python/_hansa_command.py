"""The `hansa` command. It stands outside the package so that it starts without loading NumPy."""

import os
import signal
import sys
from pathlib import Path

_OF_ENGINES = ("--engine", "--device", "--precision")


def main() -> None:
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if any(word.partition("=")[0] in _OF_ENGINES for word in sys.argv):
        from hansa._engine.command_line import run

        sys.exit(run(["hansa", *sys.argv[1:]]))
    program = Path(__file__).parent / "hansa" / "native" / "hansa"
    os.execv(program, ["hansa", *sys.argv[1:]])
