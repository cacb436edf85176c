"""Telling conversations of a restore or an undo in their folder, whichever process made it."""

import asyncio
import os
import time
from contextlib import suppress

from headway.commands.caller import Caller, Front
from headway.commands.restore import page_of
from headway.config.settings import Agent
from headway.engine.live import Services
from headway.memory.access import Viewer, remembered_by
from headway.project.checkpoints import restore_log
from headway.project.checkpoints.access import Access
from headway.project.checkpoints.catalog import Catalog
from headway.status import notices
from headway.store import conversations, outbox
from headway.store.records import UNATTENDED, Conversation, Outgoing, Session
from headway.tasks import logging_faults

POLL_SECONDS = 1
OLDEST_SECONDS = 86400  # The outbox remembers for longer, so none is told twice.


async def watch_restores(agent: Agent, services: Services) -> None:
    store, seen = services.store, 0
    while True:
        await asyncio.sleep(POLL_SECONDS)
        with logging_faults("Looking for restores"), suppress(FileNotFoundError, NotADirectoryError):
            log = services.workspaces[agent.folder].folder.store.path(restore_log.FILE)
            if (changed := os.stat(log).st_mtime_ns) != seen:
                for record, session in await store.run(conversations.live, agent.name):
                    if record.runs_here and record.address.platform not in UNATTENDED:
                        await _tell(agent, services, record, session)
                seen = changed


async def _tell(agent: Agent, services: Services, record: Conversation, session: Session | None) -> None:
    """The notice goes to all of the conversation's people, so it names only what their channel may see."""
    workspace, channel = services.workspaces.of(agent, record), record.address.channel_id
    places = [channel] if agent.recall.scope == "all" else []
    viewer = Viewer(workspace.path, remembered_by(record), places, services.store)
    access, request_at = Access(may_see=viewer.may_see), Caller(Front.CHAT, viewer).request_at
    since = max(time.time() - OLDEST_SECONDS, (session and session.meter.started_at) or 0)

    def title_of(name: str | None) -> str | None:
        catalog = Catalog(workspace.folder, access)
        saved = catalog.load(name) if name and catalog.has(name) else None
        return saved.in_a_sentence(request_at) if saved and catalog.is_visible(saved) else None

    for news in await asyncio.to_thread(restore_log.finished_since, workspace.folder, since, access):
        key = f"{record.id}/restore/{news.at}"
        if news.by != record.id and not await services.store.run(outbox.get, key):
            title = await asyncio.to_thread(title_of, news.checkpoint)
            reply = notices.restored(news, title, news.by == page_of(record.id)).to_json()
            outgoing = Outgoing(key=key, conversation=record.id, address=record.address, reply=reply)
            await services.store.run(outbox.add, outgoing)
            services.gateway.changed(record.id, has_replies=True)
