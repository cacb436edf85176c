"""`why` in the search box. It asks each repository, and each worktree that has its own copy of a file.

A word such as `main` or `docs` names a branch or a folder too. It is searched for, unless `why` comes first.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from headway.commands import why
from headway.commands.caller import Caller, Front
from headway.connectors.web.headings import Headings
from headway.connectors.web.histories import Histories, History
from headway.errors import HeadwayError
from headway.memory.access import Viewer
from headway.memory.code import targets
from headway.memory.code.targets import Change, Files, Lines, Target
from headway.project.git.head import branch_of
from headway.replies.text import without_controls
from headway.store import conversations
from headway.types import Json

ASKING = re.compile(r"!?why\s+", re.IGNORECASE)
OF_A_CHANGE = re.compile(rf"{targets.UNCOMMITTED}|[0-9a-f]{{7,64}}|HEAD[~^\d]*|[^\s.]\S*\.\.\S*|\.\.\w\S*")


class Copy(NamedTuple):
    """What the question means in one folder."""

    history: History
    folder: Path
    target: Target


def explain(every: Histories, query: str, limit: int) -> Json | None:
    """None if the query is words to search for."""
    is_asked = ASKING.match(query)
    given = query[is_asked.end() if is_asked else 0 :].strip("`")
    if not (is_asked or _file_in(given) or OF_A_CHANGE.fullmatch(given)):
        return None
    copies, problems = _copies(every, given, is_asked=bool(is_asked) and " " not in given)
    named = Headings(every)
    parts = [part for each in copies if (part := _part(named, each, limit, len(copies) > 1))]
    if not parts and problems:
        raise problems[0]
    if not parts and is_asked and OF_A_CHANGE.fullmatch(given):
        raise HeadwayError(
            f"No repository here has {given[:80]}. A colleague's commit must be fetched first."
        )
    # A copy with no answer must not seem to deny the one that has.
    if any(each["answers"] for each in parts):
        parts = [each | {"rest": [line for line in each["rest"] if line != why.UNKNOWN]} for each in parts]
        parts = sorted(
            (each for each in parts if each["answers"] or each["rest"]), key=lambda each: not each["answers"]
        )
    has_more = any(each["has_more"] for each in parts)
    return {"why": parts, "about": given, "has_more": has_more} if parts else None


def offer(every: Histories, query: str) -> str | None:
    """The question to ask, if a word that was searched for also names some code."""
    if len(query.split()) > 1 or _file_in(query):
        return None
    copies, _ = _copies(every, query, is_asked=False)
    return f"why {query}" if any(_is_there(each.target) for each in copies) else None


def _copies(every: Histories, given: str, is_asked: bool) -> tuple[list[Copy], list[HeadwayError]]:
    """With what went wrong. Another folder's file of that name may just be shorter."""
    copies, problems = [], []
    for history in every.listed:
        for folder in _folders(every, history, given, is_asked):
            try:
                copies.append(Copy(history, folder, targets.target_of(given, folder)))
            except HeadwayError as error:
                problems += [error] if is_asked or _file_in(given) or given == targets.UNCOMMITTED else []
    changed = [each for each in copies if not _is_empty(each.target)]
    return changed or copies[:1], problems


def _folders(every: Histories, history: History, given: str, is_asked: bool) -> Iterator[Path]:
    """Those in which the question may have an answer of its own."""
    with_worktrees = every.store.run_here(conversations.with_worktrees) if history.agents else []
    worktrees = (each.worktree for each in with_worktrees if each.address.agent in history.agents)
    folders = [*history.folders, *(Path(each.path) for each in worktrees if each)]
    folders = [each for each in folders if each.is_dir()] if history.folders else []
    if given == targets.UNCOMMITTED:
        yield from folders
    elif name := _file_in(given):  # Only a file that exists counts: `localhost:8080` is a word.
        first_with = {_content(each, name): each for each in reversed(folders)}
        first_with.pop(None, None)
        having = [each for each in folders if each in first_with.values()]
        yield from having or folders[: int(is_asked)]
    else:
        yield from [each for each in folders if os.path.exists(each / given)][:1] or folders[:1]


def _file_in(given: str) -> str | None:
    found = targets.LINES.fullmatch(given) or targets.NAME.fullmatch(given)
    return found and found[1]


def _content(folder: Path, name: str) -> int | None:
    """Equal for equal copies, and None where the folder has no such file."""
    with suppress(OSError, ValueError):
        path = (folder / name).resolve()
        if path.is_file() and path.is_relative_to(folder.resolve()):
            with path.open("rb") as file:
                return hash(file.read(targets.MOST_BYTES))
    return None


def _is_there(target: Target) -> bool:
    return target.exists if isinstance(target, Files) else not _is_empty(target)


def _is_empty(target: Target) -> bool:
    return isinstance(target, Change) and not target.stretches


def _part(named: Headings, copy: Copy, limit: int, has_others: bool) -> Json | None:
    history, folder, target = copy
    if not history.seen:
        return None
    answer, found = why.explain(history.seen, history.tree, target, limit)
    if not found and targets.names_nothing(target, folder):
        return None
    rest = why.about_the_rest(Caller(Front.PAGE, Viewer(folder)), target, answer)
    is_the_usual_place = folder == history.folders[0] and not has_others
    return {
        "where": None
        if is_the_usual_place
        else " · ".join(filter(None, [history.name, branch_of(str(folder))])),
        "change": target.title if isinstance(target, Change) else None,
        "text": without_controls(target.stretch.text[: why.QUOTED]) if isinstance(target, Lines) else None,
        "answers": [
            named.of_exchange(reason.share.edit, code)
            | {"id": why.entry_to_read(reason), "lines": why.described(target, reason)}
            for reason, code in found
        ],
        "rest": ["".join(map(str, each)) for each in rest],
        "has_more": len(answer.shares) > len(found),
    }
