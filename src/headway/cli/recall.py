"""`headway recall`, `headway why` and `headway forget`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from headway.cli import locating
from headway.cli.options import as_json, print_json
from headway.errors import HeadwayError

if TYPE_CHECKING:
    from headway.memory.access import Source
    from headway.memory.search import Hit

ANY_TEXT = {"ignore_unknown_options": True}  # So that `--force` can be searched for.
PREVIEWED = 20
NEIGHBOUR = 400
NO_HISTORY = "Nothing matches, since no session of Claude Code has been found for this repository yet."
PROGRESS_BYTES = 5 << 20


def where_to_look(command: Callable[..., None]) -> Callable[..., None]:
    conversation = click.option(
        "--conversation",
        metavar="ID",
        help="Only this conversation of a gateway, as `headway status` names it.",
    )
    session = click.option("--session", hidden=True)  # The plugin's: only what that session may see.
    return conversation(session(locating.store_options(command)))


@click.command(context_settings=ANY_TEXT)
@click.argument("text", nargs=-1)
@click.option("--limit", type=click.IntRange(1, 1000), default=10, metavar="N", help="At most N hits.")
@click.option("--after", metavar="TIME", help="Such as 2026-03-02 or 2026-03-02T10:00, in UTC.")
@click.option("--before", metavar="TIME", help="Like --after.")
@click.option("--file", metavar="PATH", help="Only the exchanges that changed this file.")
@click.option("--read", "key", metavar="ID", help="Show one hit in full, with what surrounds it.")
@as_json
@click.option("--index-only", is_flag=True, hidden=True)
@where_to_look
def recall(
    text: tuple[str, ...],
    limit: int,
    after: str | None,
    before: str | None,
    file: str | None,
    key: str | None,
    as_json: bool,
    index_only: bool,
    **place: Any,
) -> None:
    """Search everything that was said and done in this repository.

    TEXT is plain words or a question. With --file, it can be left out.
    """
    from headway.memory import showing, why

    if not ((query := " ".join(text).strip()) or file or key or index_only):
        raise click.UsageError("Say what to search for.")
    period = {"since": showing.parse_time(after), "until": showing.parse_time(before)}
    with _opened(**place) as sources:
        if key:
            return _read(sources, key, as_json)
        path = file and why.target_of(file, Path.cwd(), only_inside=False).path
        searched = [each.narrowed(**period) for each in sources]
        hits = why.search_changes(searched, query, path, limit)
        if as_json:
            print_json(list(map(showing.to_json, hits)))
        elif not index_only:
            pinned = [] if path or after or before else _pinned(query)
            absent = showing.about_absent(searched, query) if hits else None
            shown = "\n\n".join(filter(None, ["\n".join(pinned), _listed(hits, query), absent]))
            click.echo(shown or _why_nothing(sources, path))
    return None


@click.command()
@click.argument("location", metavar="FILE[:LINE[-LINE]]")
@as_json
@where_to_look
def why(location: str, as_json: bool, **place: Any) -> None:
    """Say what was asked for when a line was written.

    It gives the agent's explanation too. For a whole FILE, it lists the exchanges that changed it.
    """
    from headway.memory import showing
    from headway.memory import why as reasons

    target = reasons.target_of(location, Path.cwd(), only_inside=False)
    with _opened(**place) as sources:
        found = reasons.why(sources, target)
    if as_json:
        return print_json([each.to_json() for each in found])
    parts = [
        [
            _bold(showing.exchange_heading(each.edit)),
            *each.lines(),
            f"More: headway recall --read {each.edit.entry.id}",
        ]
        for each in found
    ]
    return click.echo("\n\n".join(map("\n".join, parts)) or reasons.UNKNOWN)


@click.command(context_settings=ANY_TEXT)
@click.argument("text", nargs=-1, required=True)
@click.option("--yes", is_flag=True, help="Erase without asking.")
@where_to_look
def forget(text: tuple[str, ...], yes: bool, **place: Any) -> None:
    """Erase some text from Headway's memory.

    It first shows the messages that hold TEXT, and Headway's other copies. Case, accents and spacing
    do not matter.
    """
    from headway.memory.forget import prepare

    with _opened(**place) as sources:
        if not (found := prepare(sources, Path.cwd(), phrase := " ".join(text))).finds_anything:
            click.echo("No message holds that text.")
            return
        count = f"{len(found.hits):,} message{'' if len(found.hits) == 1 else 's'}"
        more = ["and more"] if len(found.hits) > PREVIEWED else []
        click.echo(
            "\n\n".join(filter(None, [_listed(found.hits[:PREVIEWED], phrase), *more, *found.notable])) + "\n"
        )
        if not (yes or _confirmed(f"Erase {count}{' and the rest' if found.notable else ''}?")):
            click.echo("\nNothing was erased. Add --yes to erase without being asked.")
            return
        found.carry_out()
    click.echo(f"Erased {count} from the index, from later briefs and from Headway's other records.")
    if found.out_of_reach:
        click.echo("\n  ".join(["Headway cannot erase these copies:", *found.out_of_reach]))


@contextmanager
def _opened(
    conversation: str | None,
    session: str | None,
    config_file: Path | None,
    state_dir: Path | None,
    database: str | None,
) -> Iterator[list["Source"]]:
    from headway.memory import access

    if not (conversation or config_file or state_dir or database):
        with access.view(access.in_the_shell(Path.cwd(), session), progress=_show_progress) as seen:
            yield seen.sources
        return
    from headway.memory import old_sessions
    from headway.store import conversations

    with locating.existing_store(config_file, state_dir, database) as (installation, store):
        loaded = store.run_here(conversations.load, conversation) if conversation else None
        if conversation and loaded is None:
            raise HeadwayError(f"There is no conversation {conversation}. `headway status` lists them.")
        old_sessions.index(store, installation.secrets.scrub, installation.claude_home, conversation)
        own = access.remembered_by(loaded[0])._replace(since=0) if loaded else None
        with access.view(access.Viewer(Path.cwd(), own, store=store), progress=_show_progress) as seen:
            yield seen.sources


def _show_progress(done: int, total: int) -> None:
    if sys.stderr.isatty() and total > PROGRESS_BYTES:
        line = f"Reading {total / 1e6:,.0f} MB of sessions, only this once: {100 * done // total}%"
        click.echo(f"\r\x1b[K{line if done < total else ''}", err=True, nl=False)


def _read(sources: list["Source"], key: str, as_json: bool) -> None:
    from headway.memory import search, showing

    if (found := search.read(sources, key, 3, NEIGHBOUR + 1)) is None:
        raise HeadwayError(f"There is no message with the id {key}. `headway recall TEXT` gives ids.")
    hit, around = found
    if as_json:
        sides = {side: list(map(showing.entry_json, getattr(around, side))) for side in ("before", "after")}
        return print_json(showing.to_json(hit) | {"text": showing.in_full(around)} | sides)
    own = f"▶ id {hit.entry.id} · {showing.heading(hit.entry)}\n{showing.in_full(around)}"
    text = showing.CONTROL.sub("", "\n\n".join(showing.in_context(around, own, NEIGHBOUR)))
    return click.echo(f"{_bold(showing.exchange_heading(hit))}\n\n{text}")


def _pinned(query: str) -> list[str]:
    from headway.memory import pins, showing
    from headway.project.folder import Folder

    found = showing.pins_about(query, pins.of_project(Folder.find(Path.cwd(), or_repository=True)))
    return [f"{_bold('Pinned')}: {showing.one_line(pin.text)}" for pin in found]


def _why_nothing(sources: list["Source"], path: str | None) -> str:
    from headway.history import passages
    from headway.memory import why

    if not any(each.run(passages.in_order, 1) for each in sources):
        return NO_HISTORY
    if path and not why.edits_of(sources, path):
        return f"Nothing matches, since no agent is known to have edited {path}."
    return "Nothing matches."


def _confirmed(question: str) -> bool:
    with suppress(click.Abort):  # There is no input to answer with.
        return click.confirm(question)
    return False


def _listed(hits: list["Hit"], query: str) -> str:
    from headway.memory.search import by_exchange
    from headway.memory.showing import exchange_heading, group_as_text

    mark = partial(click.style, fg="yellow", bold=True) if sys.stdout.isatty() else "«{}»".format
    groups = (
        [_bold(exchange_heading(group[0])), *group_as_text(group, query, mark)] for group in by_exchange(hits)
    )
    return "\n\n".join(map("\n".join, groups))


def _bold(text: str) -> str:
    return click.style(text, bold=True)
