"""The stores of the gateways whose agents work in a repository, for the shell and the plugin."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from headway.config.finding import find_config
from headway.history.sql import Database
from headway.memory.local.identity import Repository
from headway.memory.local.sqlite_file import OpenDatabase, SqliteFile, open_database

DATABASE = "database"  # In place of a store's path. The URL has a password, so it is not noted.
BESIDE_THE_CONFIG = ".headway/headway.db"


def note_store(store: Path | str, folders: Mapping[str, Path]) -> None:
    """`folders` has each agent's."""
    for name, folder in folders.items():
        if folder.is_dir():
            _note(repository := Repository(folder), _name_of(store), [name])
            repository.note_trees()


@contextmanager
def opened(repository: Repository, own: Database | None = None) -> Iterator[list[tuple[Database, list[str]]]]:
    """Each with the names of its agents that work here. `own` is open already, and comes first."""
    noted = _noted(repository)
    found = [(own, noted.pop(_name_of(own.location), []))] if own else []
    with ExitStack() as stack:
        for name, agents in noted.items():
            if agents and (store := _open(name)):
                found.append((stack.enter_context(closing(store)), agents))
        yield found


def _noted(repository: Repository) -> dict[str, list[str]]:
    """One that no gateway has noted yet is looked for beside the config."""
    stores = repository.about.get("stores", {}).items()
    noted = {
        name if name == DATABASE else os.path.join(repository.root, name): agents for name, agents in stores
    }
    usual = (
        str(each / BESIDE_THE_CONFIG) for each in (Path(repository.root), *Path(repository.root).parents)
    )
    if (path := next(filter(os.path.exists, usual), None)) and path not in noted:
        noted[path] = _agents_in(repository, Path(path).parents[1])
        _note(repository, path, noted[path])
    return noted


def _note(repository: Repository, store: str, agents: Collection[str]) -> None:
    """A store inside the repository moves with it."""
    name = store.removeprefix(repository.root + os.sep)
    with repository.changing() as about:
        stores = about.setdefault("stores", {})
        stores[name] = sorted({*stores.get(name, ()), *agents})


def _open(name: str) -> OpenDatabase | None:
    """None if it is gone, or if the database's URL is not at hand."""
    if name != DATABASE:
        return SqliteFile(Path(name)) if os.path.exists(name) else None
    return open_database(url) if (url := os.environ.get("HEADWAY_DATABASE_URL")) else None


def _name_of(store: Path | str) -> str:
    return str(store) if isinstance(store, Path) else DATABASE


def _agents_in(repository: Repository, config_folder: Path) -> list[str]:
    from headway.config.loader import load_config  # It is slow to import, and needed once.
    from headway.config.problems import ConfigError

    with suppress(ConfigError):
        agents = load_config(find_config(config_folder)).agents.items()
        return [name for name, agent in agents if Repository(agent.folder).id == repository.id]
    return []
