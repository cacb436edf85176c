"""The `headway` command."""

import sys


def main() -> None:
    # Claude Code runs these two all the time, and importing click would triple their cost.
    if sys.argv[1:] == ["statusline"]:
        from headway.plugin.statusline import main as run
    elif sys.argv[1:] == ["hook"]:
        from headway.plugin.hooks import main as run
    else:
        from headway.cli.root import main as run
    run()
