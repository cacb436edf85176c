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
    """List the conversations' worktrees, with their sizes."""
    from headway.project.git.worktrees import size_of
    from headway.replies.words import duration
    from headway.store import conversations

    with locating.existing_store(**place) as (_, store):
        records = store.run_here(conversations.with_worktrees)
    found: list[dict[str, Any]] = [
        {
            "conversation": record.id,
            "title": record.title,
            "branch": own.branch,
            "path": own.path,
            "bytes": size_of(Path(own.path)) if record.runs_here and os.path.isdir(own.path) else None,
            "idle_seconds": round(time.time() - record.updated_at),
            "problem": _problem(own.path) if record.runs_here else None,
        }
        for record in records
        if (own := record.worktree)
    ]
    if as_json:
        print_json(found)
    elif not found:
        click.echo("No conversation has a worktree.")
    else:
        rows = [
            (
                each["branch"],
                "not here" if each["bytes"] is None else f"{each['bytes'] / 1e6:,.1f} MB",
                duration(each["idle_seconds"]),
                each["conversation"],
                each["path"],
            )
            for each in found
        ]
        print_table([("Branch", "Size", "Idle", "Conversation", "Path"), *rows])
        for each in (each for each in found if each["problem"]):
            click.echo(f"{each['branch']}: {each['problem']}")


def _problem(path: str) -> str | None:
    if not os.path.isdir(path):
        return "Its folder was deleted. The conversation's next message makes it again."
    if location.repository_of(path) is None:
        return "Its link to the repository is broken. After a move, Headway repairs that when it starts."
    return None
