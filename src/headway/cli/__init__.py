"""The `headway` command."""

import sys


def main() -> None:
    if sys.platform == "win32":
        sys.exit(
            "Headway does not run on Windows itself. Run `wsl --install`, and install Headway inside WSL."
        )
    # Claude Code runs these two all the time, and importing click would triple their cost.
    if sys.argv[1:] == ["statusline"]:
        from headway.plugin.statusline import main as run
    elif sys.argv[1:] == ["hook"] or (
        sys.argv[1:3] == ["hook", "--part"] and "".join(sys.argv[3:]).isdecimal()
    ):
        from headway.plugin.hooks import main as hook

        return hook(int("".join(sys.argv[3:]) or 1))
    else:
        from headway.cli.root import main as run
    return run()
