"""The `headway` command."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from functools import partial


def main() -> None:
    if sys.platform == "win32":
        sys.exit(
            "Headway does not run on Windows itself. Run `wsl --install`, and install Headway inside WSL."
        )
    # Claude Code runs these two all the time, and importing click would triple their cost.
    match sys.argv[1:]:
        case ["statusline"]:
            _run_briefly(_status_line)
        case ["hook"]:
            _run_briefly(partial(_hook, None))
        case ["hook", "--part", number] if number.isdecimal():
            _run_briefly(partial(_hook, int(number)))
        case _:
            # Nearly all that imports make stays in use. Searching it for garbage, as they go and again at
            # the exit, would be a third of a short command.
            gc.set_threshold(50_000)
            atexit.register(gc.freeze)
            from headway.cli import root

            root.main()


def _run_briefly(work: Callable[[], None]) -> None:
    """Collecting garbage and taking the interpreter down in order would be a fifth of the whole run."""
    gc.disable()
    work()
    sys.stdout.flush()
    os._exit(0)


def _status_line() -> None:
    from headway.plugin import statusline

    statusline.main()


def _hook(part: int | None) -> None:
    from headway.plugin import hooks

    hooks.main(part)
