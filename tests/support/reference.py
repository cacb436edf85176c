"""Writes docs/commands.md from the command tables."""

from pathlib import Path

import click

from headway.chat.table import GROUPS
from headway.cli.root import headway

DOCS = Path(__file__).parents[2] / "docs"
OPENING = """\
# Commands

`make docs` writes this page from the code.

## In chat

These work in Slack, Discord, the web page and `headway chat`, with or without a mention. Slack also takes
`/headway status`, and Discord `/status`. Only `!later`, `!compact` and `!handoff` wait for a running turn.
`!help NAME` gives an example of each.

| Command | What it does |
|---|---|
"""
SHELL = """
## In the shell

`headway COMMAND --help` explains each option. Those that use a gateway's config or store also take
`--config`, `--state-dir` or `--database`, as their help says.

| Command | What it does |
|---|---|"""
USUAL = ("--config", "--state-dir", "--database")


def page():
    rows = [
        _row(f"`{each.usage}`", each.summary + "".join(f". Also `!{alias}`" for alias in each.aliases))
        for group in GROUPS.values()
        for each in group
    ]
    return OPENING + "\n".join([*rows, SHELL, *_shell_rows(headway, None, "headway")]) + "\n"


def _shell_rows(command, parent, name):
    context = click.Context(command, parent, name)
    if isinstance(command, click.Group):
        for each in command.list_commands(context):
            yield from _shell_rows(command.get_command(context, each), context, each)
        return
    options = [record[0] for each in command.params if (record := each.get_help_record(context))]
    own = [f"[{each}]" for each in options if each.startswith("--") and not each.startswith(USUAL)]
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)[1:], *own])
    yield _row(f"`{usage}`", command.get_short_help_str(200).rstrip("."))


def _row(*cells):
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


if __name__ == "__main__":
    (DOCS / "commands.md").write_text(page(), encoding="utf-8")
