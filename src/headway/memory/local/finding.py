"""Finding a repository's transcripts among those of all projects.

A folder's name does not tell whose they are: `my-shop` and `my_shop` share one, and a transcript moves when
its session enters a worktree. The folder in a transcript's first rows does.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress

from headway.context.locating import FOLDER_NAME_LIMIT, claude_home, composed, first_folder, folder_name
from headway.memory.local.identity import Repository
from headway.project import location

CLOCK_SECONDS = 5  # A file's times can lag behind the clock.


def changed_since(repository: Repository, since: float, known: Collection[str]) -> Iterator[tuple[str, bool]]:
    """Each transcript that has changed and is not `known`, with whether it is this repository's."""
    folders = {composed(path): (path, stay) for path, stay in repository.folders.items()}
    names = tuple({folder_name(each) for path in repository.folders for each in (path, composed(path))})

    def is_ours(transcript: os.DirEntry[str], project: str) -> bool:
        began_in, at = first_folder(transcript.path), transcript.stat().st_mtime
        for folder in _upward(began_in) if began_in else ():
            if folder in folders:
                return repository.was_in(*folders[folder], at)
            if os.path.exists(os.path.join(folder, ".git")):
                break
        if began_in and folder_name(began_in) == project:
            return False
        # Its rows name no folder, or it was moved here.
        named = (each for path, each in folders.items() if folder_name(path) == project)
        return any(repository.was_in(*each, at) for each in named)

    for project in _entries(os.path.join(claude_home(), "projects")):
        with suppress(OSError):
            if project.name.startswith(names) or project.stat().st_ctime > since - CLOCK_SECONDS:
                for each in _entries(project.path):
                    is_new = each.name.endswith(".jsonl") and each.path not in known
                    if is_new and each.stat().st_ctime > since - CLOCK_SECONDS:
                        yield each.path, is_ours(each, project.name[:FOLDER_NAME_LIMIT])


def projects() -> list[str]:
    """Each repository that has transcripts on this machine, and each such folder that is in none."""
    found = set()
    for project in _entries(os.path.join(claude_home(), "projects")):
        began_in = {
            first_folder(each.path) for each in _entries(project.path) if each.name.endswith(".jsonl")
        }
        for folder in (each for each in began_in if each and os.path.isdir(each)):
            git = location.repository_of(folder)
            found.add((git.main_top or git.top) if git else folder)
    return sorted(found)


def _upward(folder: str) -> list[str]:
    parent = os.path.dirname(folder)
    return [folder] if parent == folder else [folder, *_upward(parent)]


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(entries, key=lambda each: each.name)
    return []
