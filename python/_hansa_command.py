"""The `hansa` command. It stands outside the package so that it starts without loading NumPy."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    program = Path(__file__).parent / "hansa" / "native" / "hansa"
    os.execv(program, ["hansa", *sys.argv[1:]])
