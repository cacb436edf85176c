"""What a running Headway does by the clock."""

import asyncio
import logging
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from headway.agent import session_folders
from headway.app.installation import Installation
from headway.chat.threads import IDLE
from headway.gateway.gateway import Gateway
from headway.history import erasure
from headway.memory import old_sessions
from headway.memory.forgetting import erasing
from headway.memory.local.forgotten import forgotten_ids
from headway.project.folder import ProjectError
from headway.project.git import branches
from headway.store import conversations, inbox, retention
from headway.store.database import Store
from headway.store.records import own_command
from headway.tasks import logging_faults, wait_for

log = logging.getLogger(__name__)

HOUR, DAY = 3600, 86400
WORKING_COPY_DAYS = 90
FETCH_SECONDS = 300
BY_MESSAGE = "[0-9a-f]" * 8  # The name of a folder that holds one message's files.


async def keep_deleting_old_history(installation: Installation, store: Store) -> None:
    reloaded = asyncio.Event()
    installation.followers.append(lambda _: reloaded.set())
    while True:
        reloaded.clear()
        with logging_faults("Deleting old history"):
            await _delete_old(installation, store)
        await wait_for(reloaded, DAY)


async def _delete_old(installation: Installation, store: Store) -> None:
    config, state = installation.config, installation.state.path
    days = config.gateway.history_days
    before = time.time() - min(days or WORKING_COPY_DAYS, WORKING_COPY_DAYS) * DAY
    await retention.delete_copies(store, before)
    downloads = {state / "files"} | {
        agent.folder / agent.on(platform).attachments.download_dir
        for agent in config.agents.values()
        for platform in ("web", *agent.chat.model_fields_set)
    }
    await asyncio.to_thread(_remove_files, downloads, BY_MESSAGE, before)
    if days:
        before = time.time() - days * DAY
        await retention.delete_history(store, before)
        await asyncio.to_thread(_remove_files, [state / "jobs"], "job-*", before)
        expired = await asyncio.to_thread(store.run_here, retention.expired_sessions)
        for home in installation.claude_homes:
            await asyncio.to_thread(session_folders.delete, expired, home, before)


async def catch_up(installation: Installation, store: Store) -> None:
    with logging_faults("Finishing a forget"):
        await asyncio.to_thread(erasing.finish_unfinished, store)
        await asyncio.to_thread(erasure.erase_again, store, forgotten_ids())
    with logging_faults("Indexing earlier sessions"):
        await asyncio.to_thread(
            old_sessions.index, store, installation.secrets.scrub, installation.claude_home
        )


async def keep_removing_worktrees(store: Store, gateway: Gateway) -> None:
    """Each conversation removes its own, wherever it runs, when it finds the command in its inbox.

    The others' base is fetched, so that a status can tell that a branch is merged or behind.
    """
    while True:
        agents = list(gateway.config.agents.values())
        with logging_faults("Removing idle worktrees"):
            for agent in agents:
                idle_since = time.time() - agent.worktree.idle_days * DAY
                for record in await store.run(conversations.with_worktrees, idle_since, agent.name):
                    # If its files have changed lately it stays, so it is tried again after each idle period.
                    periods = (time.time() - record.updated_at) // (agent.worktree.idle_days * DAY)
                    command = own_command(record, f"!done {IDLE}", f"{record.updated_at}/{periods:.0f}")
                    if (agent.name, record.address.platform) in gateway.places and await store.run(
                        inbox.add, command
                    ):
                        gateway.engine.wake(record.id)
        await asyncio.sleep(min([FETCH_SECONDS, *(each.worktree.idle_days * DAY for each in agents)]))
        with logging_faults("Fetching the worktrees' base"), suppress(ProjectError):
            for agent in (each for each in agents if each.worktree.base):
                if await store.run(conversations.with_worktrees, agent=agent.name):
                    await asyncio.to_thread(branches.fetch, agent.folder, agent.worktree.base)


def _remove_files(folders: Iterable[Path], pattern: str, before: float) -> None:
    for folder in folders:
        for each in folder.glob(pattern) if not folder.is_symlink() else ():
            if each.lstat().st_mtime < before:
                shutil.rmtree(each, ignore_errors=True)
