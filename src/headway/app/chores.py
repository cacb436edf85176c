"""What a running Headway does by the clock."""

import asyncio
import logging
import shutil
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection

from headway.app.installation import Installation
from headway.chat.threads import IDLE
from headway.gateway.gateway import Gateway
from headway.memory import old_sessions
from headway.project.folder import ProjectError
from headway.project.git import branches
from headway.status import notices
from headway.store import conversations, inbox, outbox, retention
from headway.store.database import Store
from headway.store.deletion_guard import DeletionGuard
from headway.store.records import Outgoing, own_command
from headway.tasks import logging_faults, wait_for

log = logging.getLogger(__name__)

HOUR, DAY = 3600, 86400
STORE_CHECK_SECONDS = 1
FETCH_SECONDS = 300
BY_MESSAGE = "[0-9a-f]" * 8  # The name of a folder that holds one message's files.


async def keep_deleting_old_history(installation: Installation, store: Store) -> None:
    reloaded = asyncio.Event()
    installation.followers.append(lambda _: reloaded.set())
    while True:
        reloaded.clear()
        config = installation.config
        folders = {installation.state.path / "files"} | {
            agent.folder / agent.on(platform).attachments.download_dir
            for agent in config.agents.values()
            for platform in ("web", *agent.chat.model_fields_set)
        }
        with logging_faults("Deleting old history"):
            before = time.time() - config.gateway.history_days * DAY
            await store.run(retention.forget, before)
            await asyncio.to_thread(_remove_files, folders, before)
        await wait_for(reloaded, DAY)


async def index_old_sessions(installation: Installation, store: Store) -> None:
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


async def keep_the_store(store: Store, guard: DeletionGuard, gateway: Gateway) -> None:
    told = 0
    while True:
        await asyncio.sleep(STORE_CHECK_SECONDS)
        with logging_faults("Checking the store"):
            if not Path(store.location).exists():
                await store.run(lambda _: None)  # Any transaction writes it back first, or notices a move.
            if (times := guard.times_written_back) > told:
                log.warning("%s was deleted. It has been written back from the open connection.", store)
                for conversation in await store.run(_tell_everyone):
                    gateway.changed(conversation, has_replies=True)
                told = times


def _remove_files(folders: Iterable[Path], before: float) -> None:
    for folder in folders:
        for each in folder.glob(BY_MESSAGE) if not folder.is_symlink() else ():
            if each.lstat().st_mtime < before:
                shutil.rmtree(each, ignore_errors=True)


def _tell_everyone(db: Connection) -> list[str]:
    records, reply = [record for record, _ in conversations.live(db)], notices.store_written_back().to_json()
    for each in records:
        outbox.add(
            db, Outgoing(key=uuid.uuid4().hex, conversation=each.id, address=each.address, reply=reply)
        )
    return [each.id for each in records]
