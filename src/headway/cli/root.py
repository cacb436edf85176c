"""The command table. A command's module is imported only when it runs, to keep start-up short."""

import sys
from importlib import import_module
from typing import Any

import click

from headway import __version__
from headway.errors import HeadwayError, NotUnderstood

# For each part of the help: a module in this package, and the click commands that it defines.
GROUPS = {
    "Begin here": {
        "plugin": ["install"],
        "recall": ["recall", "why", "log"],
        "sync": ["sync"],
        "checkpoints": ["undo"],
        "status": ["status"],
        "doctor": ["doctor"],
        "demo": ["demo"],
    },
    "Keep decisions and files": {
        "pin": ["pin"],
        "resume": ["resume"],
        "brief": ["brief"],
        "recall": ["forget"],
        "checkpoints": ["diff", "redo", "checkpoint"],
    },
    "Run a gateway for Slack, Discord and the web page": {
        "init": ["init"],
        "services": ["start", "chat", "reload", "worker"],
        "team": ["usage", "worktrees"],
    },
    "Run unattended": {"jobs": ["trigger", "schedules", "jobs", "job", "cancel"]},
    "Track a project in phases": {"state": ["state"], "workflow": ["chunk", "error", "phase"]},
    "Look after an installation": {
        "config": ["config"],
        "store": ["backup", "copy-store", "import", "export"],
        "completion": ["completion"],
        "plugin": ["uninstall"],
    },
}
ONLY_FOR_CLAUDE_CODE = {"mcp": "mcp"}  # `__init__.py` runs `hook` and `statusline` before this is imported.
LISTED = {name: module for group in GROUPS.values() for module, names in group.items() for name in names}
MODULES = LISTED | ONLY_FOR_CLAUDE_CODE


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(LISTED)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in MODULES:
            return None
        members = vars(import_module(f"headway.cli.{MODULES[cmd_name]}")).values()
        inner = [
            each for group in members if isinstance(group, click.Group) for each in group.commands.values()
        ]
        named = (each for each in members if isinstance(each, click.Command) and each.name == cmd_name)
        return next(each for each in named if each not in inner)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, group in GROUPS.items():
            commands = {name: self.get_command(ctx, name) for names in group.values() for name in names}
            with formatter.section(title):
                formatter.write_dl(
                    [(name, each.get_short_help_str(66)) for name, each in commands.items() if each]
                )

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in MODULES and not ctx.resilient_parsing:
            from difflib import get_close_matches

            for close in get_close_matches(args[0], LISTED, n=1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean `headway {close}`?")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except NotUnderstood as error:
            raise click.UsageError(str(error)) from error
        except HeadwayError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="headway %(version)s")
def headway() -> None:
    """A memory for Claude Code: what was decided, what became of the code, and an undo for any turn."""


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    headway(prog_name="headway")
