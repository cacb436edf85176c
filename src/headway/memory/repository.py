"""Where a repository's history is: the folders it has been in, their transcripts, and its gateways' stores.

What cannot be seen any more, such as a worktree that is gone, is noted in the repository's git folder. So the
note moves with it.
"""

import os
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from glob import escape, glob
from itertools import islice
from pathlib import Path

from headway.context.locating import FOLDER_NAME_LIMIT, claude_home, folder_name
from headway.context.transcript import rows
from headway.project import location
from headway.project.folder import CheckpointStore, ProjectError
from headway.types import Json

NOTE = "history.json"
DATABASE = "database"  # In place of a store's path. The URL has a password, so it is not noted.
USUAL_STORE = ".headway/headway.db"
ROWS_BEFORE_A_FOLDER = 200


class Repository:
    def __init__(self, folder: Path) -> None:
        found = location.repository_of(str(folder))
        self.trees = _trees(found) if found else [os.path.realpath(folder)]
        self.root = self.trees[0]
        self._directory = CheckpointStore(os.path.join(found.common_dir, "headway")) if found else None
        self._note: Json = self._directory.read_or_empty(NOTE) if self._directory else {}
        was_at = self._note.get("root", self.root)
        original = CheckpointStore(os.path.join(was_at, ".git/headway"))
        if was_at != self.root and original.read_or_empty(NOTE).get("id") == self._note.get("id", ""):
            self._note, was_at = {}, self.root  # This is a copy, and the history stays with the original.
        self.moved_from: str | None = was_at if was_at != self.root else None

    def note_folders(self) -> None:
        """Each with the time until which its sessions are ours. Another repository may take its place."""
        known, now = self._note.get("folders", {}), time.time()
        gone = {path: until or now for path, until in known.items() if path not in self.trees}
        self._save(root=self.root, folders=gone | dict.fromkeys(self.trees))

    def note_store(self, store: str, agents: Collection[str]) -> None:
        name = os.path.relpath(store, self.root) if Path(store).is_relative_to(self.root) else store
        noted = self._note.get("stores", {})
        self._save(stores=noted | {name: sorted({*noted.get(name, ()), *agents})})

    def stores(self) -> dict[str, list[str]]:
        """Each with the names of its agents that work here."""
        noted = self._note.get("stores", {}).items()
        return {name if name == DATABASE else os.path.join(self.root, name): agents for name, agents in noted}

    def transcripts(self, known: Collection[str]) -> Iterator[str]:
        """Claude Code's name for a folder has no punctuation, so `a/b` and `a-b` share one. The rows tell."""
        folders: dict[str, float | None] = self._note.get("folders", {}) | dict.fromkeys(self.trees)
        names, projects = tuple(map(folder_name, folders)), os.path.join(claude_home(), "projects")
        for project in sorted(os.listdir(projects)) if os.path.isdir(projects) else ():
            if (name := project[:FOLDER_NAME_LIMIT]).startswith(names):
                for path in glob(os.path.join(escape(os.path.join(projects, project)), "*.jsonl")):
                    if path in known or _is_ours(path, name, folders):
                        yield path

    def _save(self, **changes: object) -> None:
        if self._directory and (note := {"id": os.urandom(8).hex(), **self._note, **changes}) != self._note:
            self._note = note
            with suppress(ProjectError):  # A repository that cannot be written can still be searched.
                self._directory.write(NOTE, note)


def name_of(store: Path | str) -> str:
    return str(store) if isinstance(store, Path) else DATABASE


def note_store(store: Path | str, folders: Mapping[str, Path]) -> None:
    """`folders` has each agent's. From then on, the shell and plain sessions there can search the store."""
    roots = {name: Repository(folder).root for name, folder in folders.items() if folder.is_dir()}
    for name, root in roots.items():
        (repository := Repository(folders[name])).note_store(
            name_of(store), [each for each in roots if roots[each] == root]
        )
        if not repository.moved_from:
            repository.note_folders()


def stores(folder: Path) -> dict[str, list[str]]:
    """One that no gateway has noted yet is looked for where the config would put it."""
    noted = Repository(folder).stores()
    usual = (
        str(each / USUAL_STORE)
        for each in (Path(os.path.realpath(folder)), *Path(os.path.realpath(folder)).parents)
    )
    if (path := next(filter(os.path.exists, usual), None)) and path not in noted:
        noted[path] = _agents_here(folder, Path(path).parents[1])
        Repository(folder).note_store(path, noted[path])
    return {path: agents for path, agents in noted.items() if agents}


def _agents_here(folder: Path, config_folder: Path) -> list[str]:
    from headway.config.loader import find_config, load_config  # It is slow to import, and needed once.
    from headway.config.problems import ConfigError

    with suppress(ConfigError):
        agents, root = load_config(find_config(config_folder)).agents, Repository(folder).root
        return [name for name, agent in agents.items() if Repository(agent.folder).root == root]
    return []


def _trees(repository: location.GitFolders) -> list[str]:
    """Its working trees, the main one first."""
    links = glob(os.path.join(escape(repository.common_dir), "worktrees/*/gitdir"))
    linked = (
        os.path.dirname(os.path.join(os.path.dirname(each), location.first_line(each)))
        for each in sorted(links)
    )
    return list(
        dict.fromkeys(
            map(os.path.realpath, [repository.main_top or repository.common_dir, *linked, repository.top])
        )
    )


def _is_ours(transcript: str, project: str, folders: dict[str, float | None]) -> bool:
    began_in = _first_folder(transcript)
    if (
        began_in is None or folder_name(began_in) != project
    ):  # Its rows name another place, so it was moved here.
        return project in map(folder_name, folders)
    for folder in (began_in, *began_in.parents):
        if str(folder) in folders:
            until = folders[str(folder)]
            return (
                until is None or not os.path.exists(folder / ".git") or os.path.getmtime(transcript) <= until
            )
        if os.path.exists(folder / ".git"):
            break
    return False


def _first_folder(path: str) -> Path | None:
    with suppress(OSError), open(path, "rb") as file:
        for row in rows(islice(file, ROWS_BEFORE_A_FOLDER)):
            if isinstance(row.get("cwd"), str):
                return Path(row["cwd"])
    return None
