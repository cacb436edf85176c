"""The routes that list the agents and the conversations."""

import asyncio

from aiohttp import web
from sqlalchemy import Connection

from headway.connectors.web.chat import RULES
from headway.connectors.web.sources import Sources, number
from headway.status import listing, plain_sessions
from headway.store import conversations
from headway.types import Json


async def agents(sources: Sources, _: web.Request) -> Json:
    listed = [
        {"name": each.name, "description": each.description, "folder": str(each.folder)}
        for each in sources.config.agents.values()
    ]
    limits = {"files": RULES.max_files_per_message, "mebibytes": RULES.max_file_size_mb}
    has_config = sources.config.file is not None
    return {"title": sources.config.title, "agents": listed, "limits": limits, "has_config": has_config}


async def conversation_list(sources: Sources, request: web.Request) -> Json:
    matching, limit = request.query.get("q", ""), number(request, "limit")

    def load(db: Connection) -> tuple[list[conversations.Listed], int]:
        listed = conversations.most_urgent(db, limit, matching)
        return listed, conversations.count(db, matching) if len(listed) == limit else len(listed)

    listed, total = await sources.read(load)
    described = await sources.describe(listed)
    if "all" not in request.query:
        return listing.to_json(described, total)
    plain = await asyncio.to_thread(plain_sessions.described, matching)
    return {"conversations": await sources.with_branches([*described, *plain]), "total": total + len(plain)}


async def waiting(sources: Sources, _: web.Request) -> Json:
    return {"waiting": len(await sources.store.run(conversations.waiting))}
