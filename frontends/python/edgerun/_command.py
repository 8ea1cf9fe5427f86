"""The `edgerun` command, for those who install the wheel."""

from __future__ import annotations

import signal
import sys

from . import _native


def main() -> int:
    # Python's own handler would hold Ctrl-C back until the command has returned.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(sys.argv[0], ["edgerun", *sys.argv[1:]])
