"""Work that a hook leaves behind, so that Claude Code need not wait for it."""

import os
from collections.abc import Callable
from contextlib import suppress


def start(*steps: Callable[[], object]) -> None:
    """Claude Code waits for a hook's pipes to close, so the child gives them up."""
    if os.fork() == 0:
        try:
            os.setsid()
            for descriptor in range(3):
                os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            for step in steps:
                with suppress(Exception):  # Nobody is there to be told, and the next command meets it again.
                    step()
        finally:
            os._exit(0)
