"""The latest restores and undos, finished or cut short, so that conversations and agents hear of them."""

import time
from contextlib import suppress
from typing import NamedTuple

from headway.project.checkpoints import folder_lock
from headway.project.folder import UNFINISHED, Folder
from headway.types import Json

FILE = "restores.json"
KEPT = 20
PATHS_NAMED = 20
MIXED = "A restore or an undo stopped part way, so some files are from before it and some from after"


class LoggedRestore(NamedTuple):
    at: float
    worktree: str
    headline: str  # Anybody may read it, so it does not say what was asked.
    paths: str
    by: str | None  # The conversation that asked for it.
    checkpoint: str | None = None
    outcome: str | None = None  # What the headline says of the checkpoint.


def add(
    folder: Folder,
    checkpoint: str,
    headline: str,
    outcome: str,
    written: list[str],
    deleted: list[str],
    by: str | None,
) -> None:
    """The caller holds the checkpoints' lock."""
    paths = " ".join([*_sentence("Written", written), *_sentence("Deleted", deleted)])
    new = LoggedRestore(time.time(), folder.worktree, headline, paths, by, checkpoint, outcome)
    folder.store.write(FILE, {"restores": [each._asdict() for each in [*_read(folder), new][-KEPT:]]})


def finished_since(folder: Folder, at: float) -> list[LoggedRestore]:
    return [each for each in _read(folder) if each.at > at and each.worktree == folder.worktree]


def since(folder: Folder, at: float) -> list[LoggedRestore]:
    """For an agent. It hears of one that was cut short for as long as the files are mixed."""
    news = finished_since(folder, at)
    if cut_short(folder):
        advice = "Tell people so before you build on these files."
        news.append(LoggedRestore(news[-1].at if news else at, folder.worktree, MIXED, advice, None))
    return news


def for_agent(news: list[LoggedRestore]) -> str | None:
    lines = [f"- {each.headline}. {each.paths}".strip() for each in news]
    opening = (
        "People changed the working directory outside this session. Read files again before you rely on them."
    )
    return "\n".join(["<headway-restore>", opening, *lines, "</headway-restore>"]) if news else None


def journal_of(folder: Folder) -> str:
    return f"{UNFINISHED}/{folder.worktree or '-'}.json"


def cut_short(folder: Folder) -> Json:
    """The journal of a restore that was killed, or nothing."""
    if folder.store.has(journal_of(folder)):
        with (
            suppress(folder_lock.Occupied),
            folder_lock.shared(folder.root),
        ):  # Otherwise it is still running.
            return folder.store.read_or_empty(journal_of(folder))
    return {}


def ways_out(journal: Json) -> str:
    return (
        f"A restore stopped part way. To finish it: `{journal['command']}`. "
        f"To undo it: `headway checkpoint restore {journal['undo']} --files`."
    )


def _read(folder: Folder) -> list[LoggedRestore]:
    return [LoggedRestore(**each) for each in folder.store.read_or_empty(FILE).get("restores", [])]


def _sentence(title: str, paths: list[str]) -> list[str]:
    named = ", ".join(paths[:PATHS_NAMED]).encode(errors="replace").decode()
    more = f" and {len(paths) - PATHS_NAMED:,} more" if len(paths) > PATHS_NAMED else ""
    return [f"{title}: {named}{more}."] if paths else []
