"""The `hansa` command with this engine lent to it: see src/cli/command_line.h."""

import os
import signal
from collections.abc import Sequence

from hansa import _native
from hansa._engine.lent import LentEngine
from hansa._native import ffi


def run(words: Sequence[str]) -> int:
    """Gives the exit status."""
    # Python's own handler would wait until the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    ffi.cdef("int command_line_run(int, char **, void (*)(HansaJob *));")
    _native.load("libhansa.so", ffi.RTLD_GLOBAL)
    kept = [ffi.new("char[]", os.fsencode(word)) for word in words]
    equip = ffi.callback("void(HansaJob *)", LentEngine().lend_to)
    return int(
        _native.load("libhansa-cli.so").command_line_run(len(kept), [*kept, ffi.NULL], equip)
    )
