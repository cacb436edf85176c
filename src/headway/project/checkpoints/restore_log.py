"""The latest restores and undos, finished or cut short, so that conversations and agents hear of them."""

from contextlib import suppress
from typing import NamedTuple

from headway.project.checkpoints import folder_lock
from headway.project.checkpoints.access import AT_THE_MACHINE, Access
from headway.project.checkpoints.opening import open_store
from headway.project.folder import UNFINISHED, Folder
from headway.types import Json

FILE = "restores.json"
KEPT = 20
PATHS_NAMED = 20
MIXED = "A restore or an undo stopped part way, so some files are from before it and some from after"
# For each action: its headline, and what stands in it for a checkpoint whose title is not given.
HEADLINES = {
    "restore": ("The folder was restored to {}", "a checkpoint"),
    "undo": ("The changes of {} were undone", "a turn"),
    "partial undo": ("Some changes of {} were undone", "a turn"),
    "redo": ("The changes of {} were made again", "a turn"),
    "mixed": (MIXED, ""),
}


class LoggedRestore(NamedTuple):
    at: float
    worktree: str
    action: str
    paths: str  # A sentence or two.
    by: str | None = None  # The conversation that asked for it.
    checkpoint: str | None = None
    owner: str | None = None  # The checkpoint's.
    place: str = ""

    def headline(self, title: str | None = None) -> str:
        sentence, untitled = HEADLINES[self.action]
        return sentence.format(title or untitled)


def add(folder: Folder, new: LoggedRestore) -> None:
    """The caller holds the checkpoints' lock."""
    folder.store.write(FILE, {"restores": [each._asdict() for each in [*_read(folder), new][-KEPT:]]})


def in_words(written: list[str], deleted: list[str]) -> str:
    return " ".join([*_sentence("Written", written), *_sentence("Deleted", deleted)])


def finished_since(folder: Folder, at: float, access: Access) -> list[LoggedRestore]:
    """Whoever may not see a checkpoint is told that files changed, but not which."""
    return [
        each
        if each.owner is None or access.sees(each.owner, each.place)
        else each._replace(paths="", checkpoint=None)
        for each in _read(folder)
        if each.at > at and each.worktree == folder.worktree
    ]


def since(folder: Folder, at: float, access: Access = AT_THE_MACHINE) -> list[LoggedRestore]:
    """For an agent. It hears of one that was cut short for as long as the files are mixed."""
    news = finished_since(folder, at, access)
    if cut_short(folder):
        advice = "Tell people so before you build on these files."
        news.append(LoggedRestore(news[-1].at if news else at, folder.worktree, "mixed", advice))
    return news


def for_agent(news: list[LoggedRestore]) -> str | None:
    lines = [f"- {each.headline()}. {each.paths}".strip() for each in news]
    opening = (
        "People changed the working directory outside this session. Read files again before you rely on them."
    )
    return "\n".join(["<headway-restore>", opening, *lines, "</headway-restore>"]) if news else None


def journal_of(folder: Folder) -> str:
    return f"{UNFINISHED}/{folder.worktree or '-'}.json"


def cut_short(folder: Folder) -> Json:
    """The journal of a restore that was killed, or nothing."""
    if folder.store.has(journal_of(folder)):
        # A restore that still holds the folder's lock is running, and was not killed.
        with suppress(folder_lock.Occupied), folder_lock.shared(folder.root):
            return folder.store.read_or_empty(journal_of(folder))
    return {}


def ways_out(journal: Json) -> str:
    return (
        f"A restore stopped part way. To finish it: `{journal['command']}`. "
        f"To undo it: `headway checkpoint restore {journal['undo']} --files`."
    )


def _read(folder: Folder) -> list[LoggedRestore]:
    open_store(folder)
    with suppress(TypeError):  # It holds only recent news, so damage is no reason to stop.
        return [LoggedRestore(**each) for each in folder.store.read_or_empty(FILE).get("restores", [])]
    return []


def _sentence(title: str, paths: list[str]) -> list[str]:
    named = ", ".join(paths[:PATHS_NAMED]).encode(errors="replace").decode()
    more = f" and {len(paths) - PATHS_NAMED:,} more" if len(paths) > PATHS_NAMED else ""
    return [f"{title}: {named}{more}."] if paths else []
