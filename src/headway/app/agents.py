"""Getting this machine ready to run agents, and leaving nothing of them behind."""

import asyncio
import logging
import os
import shutil
import tempfile
import uuid
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, nullcontext
from hashlib import sha256
from pathlib import Path

import psutil
from sqlalchemy import select

from headway.agent import container, session_folders
from headway.agent.launch import Host, StartFailed
from headway.agent.reaper import reap
from headway.app.installation import Installation
from headway.config.loader import user_dotenv
from headway.config.settings import Agent
from headway.engine import project_migration
from headway.engine.engine import Engine
from headway.engine.live import Services
from headway.project import location, worktrees
from headway.project.folder import ProjectError
from headway.project.git import branches
from headway.status.workspace import Workspaces
from headway.store import conversations
from headway.store.database import Store
from headway.store.signals import GatewayEvents
from headway.store.tables import sessions
from headway.types import Json

log = logging.getLogger(__name__)


def check(agents: Iterable[Agent]) -> None:
    for agent in agents:
        if not agent.folder.is_dir():
            raise StartFailed(
                f"The working directory of {agent.name}, {agent.folder}, is missing. "
                "Make it, or correct `working_directory`."
            )
        if agent.isolation == "worktree":
            branches.check_base(agent.folder, agent.worktree.base)
        if agent.docker.enabled:
            container.check_engine(agent.docker)


@asynccontextmanager
async def hosting(
    installation: Installation, store: Store, role: str, worker: str | None = None
) -> AsyncIterator[Callable[[GatewayEvents], Engine]]:
    """Gives a way to make the engine. The caller holds `role`, so what still runs under it is a leftover."""
    config, state = installation.config, installation.state.path
    role_tag = sha256(f"{state} {role}".encode()).hexdigest()[:24]
    host = Host(
        config, state, state / "run" / role, (role_tag, uuid.uuid4().hex), _private_paths(installation)
    )
    await asyncio.to_thread(reap, role_tag, config.uses_containers)
    shutil.rmtree(host.scratch, ignore_errors=True)
    await asyncio.to_thread(_tidy_worktrees, config.agents.values(), store, state)
    await asyncio.to_thread(_take_in_transcripts, installation, store)
    with closing(Workspaces()) as workspaces, _temporary_files_in(host.scratch) if worker else nullcontext():

        def new_engine(gateway: GatewayEvents) -> Engine:
            engine = Engine(Services(config, host, store, installation.secrets, gateway, workspaces, worker))
            installation.followers.append(engine.reconfigure)
            return engine

        yield new_engine
    shutil.rmtree(host.scratch, ignore_errors=True)


def _private_paths(installation: Installation) -> tuple[Path, ...]:
    """A `.env` in a working directory is the project's own. No start is allowed with a chat token in it."""
    config, state = installation.config, installation.state
    repositories = filter(None, (location.repository_of(str(each)) for each in config.working_directories))
    dotenvs = (each for each in (config.folder / ".env", user_dotenv()) if each.exists())
    return (
        *(Path(location.data_home()), state.path, *state.secret_files),
        *(Path(each.own_folder) for each in repositories),
        *(each for each in dotenvs if not any(map(each.is_relative_to, config.working_directories))),
    )


def _take_in_transcripts(installation: Installation, store: Store) -> None:
    ours = store.run_here(lambda db: set(db.scalars(select(sessions.c.id))))
    for home in installation.claude_homes:
        for transcript in session_folders.strays(ours, home):
            try:
                session_folders.take_in(transcript)
            except OSError as error:
                log.warning("Could not move %s to its session's own folder: %s", transcript, error.strerror)


def _tidy_worktrees(agents: Iterable[Agent], store: Store, state: Path) -> None:
    def is_abandoned(note: Json) -> bool:
        """In a container, each start has the same process id."""
        has_ended = note["process"] == os.getpid() or not psutil.pid_exists(note["process"])
        if not has_ended or note["state"] != str(state):
            return False
        loaded = store.run_here(conversations.load, note["conversation"])
        return not (loaded and loaded[0].worktree and loaded[0].worktree.exists)

    for folder in {agent.folder for agent in agents if location.repository_of(str(agent.folder))}:
        try:
            worktrees.tidy(folder, is_abandoned)
        except ProjectError as error:
            log.warning("Could not tidy the worktrees of %s. %s", folder, error)
    for agent in agents:
        try:
            project_migration.migrate(agent, store)
        except ProjectError as error:
            log.warning("Could not migrate the checkpoints of %s. %s", agent.folder, error)


@contextmanager
def _temporary_files_in(scratch: Path) -> Iterator[None]:
    """The SDK copies a worker's sessions, and the login, into temporary folders that a kill would leave."""
    for other in scratch.parent.glob(f"{scratch.name.rpartition(':')[0]}:*"):  # This machine's workers.
        if not psutil.pid_exists(int(other.name.rpartition(":")[2])):
            shutil.rmtree(other, ignore_errors=True)
    scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    before, tempfile.tempdir = tempfile.tempdir, str(scratch)
    try:
        yield
    finally:
        tempfile.tempdir = before
