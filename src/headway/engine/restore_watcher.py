"""Telling conversations of a restore or an undo in their folder, whichever process made it."""

import asyncio
import os
import time
from contextlib import suppress

from sqlalchemy import Connection

from headway.config.settings import Agent
from headway.engine.live import Services
from headway.project.checkpoints import restore_log
from headway.project.checkpoints.catalog import Catalog
from headway.project.checkpoints.restore_log import LoggedRestore
from headway.project.folder import Folder
from headway.status import notices
from headway.status.workspace import Workspaces
from headway.store import conversations, outbox
from headway.store.records import UNATTENDED, Outgoing
from headway.tasks import logging_faults

POLL_SECONDS = 1
OLDEST_SECONDS = 86400  # The outbox remembers for longer, so none is told twice.


async def watch_restores(agent: Agent, services: Services) -> None:
    store, workspaces, gateway, seen = services.store, services.workspaces, services.gateway, 0
    while True:
        await asyncio.sleep(POLL_SECONDS)
        with logging_faults("Looking for restores"), suppress(FileNotFoundError, NotADirectoryError):
            if (
                changed := os.stat(workspaces[agent.folder].folder.store.path(restore_log.FILE)).st_mtime_ns
            ) != seen:
                for conversation in await store.run(_tell, agent, workspaces):
                    gateway.changed(conversation, has_replies=True)
                seen = changed


def _tell(db: Connection, agent: Agent, workspaces: Workspaces) -> set[str]:
    told = set()
    for record, session in conversations.live(db, agent.name):
        since = max(time.time() - OLDEST_SECONDS, (session and session.meter.started_at) or 0)
        if not record.runs_here:
            continue
        for each in restore_log.finished_since(folder := workspaces.of(agent, record).folder, since):
            if each.by != record.id and record.address.platform not in UNATTENDED:
                key, reply = (
                    f"{record.id}/restore/{each.at}",
                    notices.restored(_for(record.id, folder, each), record.id).to_json(),
                )
                outbox.add(db, Outgoing(key=key, conversation=record.id, address=record.address, reply=reply))
                told.add(record.id)
    return told


def _for(conversation: str, folder: Folder, news: LoggedRestore) -> LoggedRestore:
    """A conversation's own turn is named by its request."""
    with suppress(FileNotFoundError):  # Its checkpoint has been pruned.
        if (
            news.checkpoint
            and news.outcome
            and (turn := Catalog(folder).load(news.checkpoint)).owner == conversation
        ):
            return news._replace(headline=news.outcome.format(turn.title))
    return news
