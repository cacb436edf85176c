"""`headway usage` and `headway worktrees`."""

import os
import time
from pathlib import Path
from typing import Any

import click

from headway.cli import locating
from headway.cli.options import as_json, print_json, print_table
from headway.project import location


@click.command()
@click.option(
    "--by", type=click.Choice(["person", "conversation", "model", "day"]), default="day", show_default=True
)
@click.option(
    "--since", type=click.DateTime(["%Y-%m-%d"]), metavar="YYYY-MM-DD", help="By default, all time."
)
@as_json
@locating.store_options
def usage(by: Any, since: Any, as_json: bool, **place: Any) -> None:
    """Show what the agents have cost."""
    from headway.replies.words import dollars
    from headway.store import spending

    with locating.existing_store(**place) as (_, store):
        totals = store.run_here(spending.totals, by, f"{since:%Y-%m-%d}" if since else "")
    if as_json:
        print_json(
            [
                {"agent": each.agent, by: each.key, "name": each.name, "cost_usd": round(each.usd, 6)}
                for each in totals
            ]
        )
        return
    rows = [
        (each.agent, each.name + (f" ({each.key})" if each.name != each.key else ""), dollars(each.usd))
        for each in totals
    ]
    print_table(
        [("Agent", by.title(), "Cost"), *rows, ("In all", "", dollars(sum(each.usd for each in totals)))]
    )
    click.echo(spending.ESTIMATE)


@click.command()
@as_json
@locating.store_options
def worktrees(as_json: bool, **place: Any) -> None:
    """List the conversations' worktrees, and the ignored files that are kept of removed ones."""
    from headway.project.git.worktrees import kept_files_of, size_of
    from headway.replies.words import duration
    from headway.store import conversations

    with locating.existing_store(**place) as (_, store):
        records = store.run_here(conversations.with_worktrees, removed_too=True)
    found: list[dict[str, Any]] = []
    for record, own in ((each, each.worktree) for each in records if each.worktree):
        kept = kept_files_of(Path(own.path)) if record.runs_here else None
        is_here = record.runs_here and os.path.isdir(own.path)
        facts = {
            "conversation": record.id,
            "title": record.title,
            "branch": own.branch,
            "path": own.path if own.exists else None,
            "bytes": size_of(Path(own.path)) if is_here else None,
            "idle_seconds": round(time.time() - record.updated_at),
            "problem": _problem(own.path) if own.exists and record.runs_here else None,
            "kept_path": kept and str(kept),
            "kept_bytes": kept and size_of(kept),
        }
        found += [facts] if own.exists or kept else []
    if as_json:
        print_json(found)
        return

    def table(heading: str, path: str, size: str) -> bool:
        rows = [
            (
                each["branch"],
                _size(each[size]),
                duration(each["idle_seconds"]),
                each["conversation"],
                each[path],
            )
            for each in found
            if each[path]
        ]
        if rows:
            print_table([("Branch", "Size", "Idle", "Conversation", heading), *rows])
        return bool(rows)

    if not table("Path", "path", "bytes"):
        click.echo("No conversation has a worktree.")
    for each in (each for each in found if each["problem"]):
        click.echo(f"{each['branch']}: {each['problem']}")
    if any(each["kept_path"] for each in found):
        click.echo("\nThe ignored files of these removed worktrees are kept, and come back with them.")
        table("Kept in", "kept_path", "kept_bytes")
        click.echo("To free the space, delete such a folder. Nothing else holds its files.")


def _size(size: int | None) -> str:
    return "not here" if size is None else f"{size / 1e6:,.1f} MB"


def _problem(path: str) -> str | None:
    if not os.path.isdir(path):
        return "Its folder was deleted. The conversation's next message makes it again."
    if location.repository_of(path) is None:
        return "Its link to the repository is broken. After a move, Headway repairs that when it starts."
    return None
