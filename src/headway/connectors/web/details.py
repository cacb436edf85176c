"""The routes that show one conversation, or one session of plain Claude Code."""

import asyncio
from collections.abc import Awaitable
from pathlib import Path

from aiohttp import web
from sqlalchemy import Connection

from headway.connectors.web import histories, work
from headway.connectors.web.histories import Histories
from headway.connectors.web.sources import Sources, Subject, number, owner_of
from headway.context.entries import SYSTEM, Kind
from headway.context.usage import breakdown, read
from headway.history import passages
from headway.memory import stored
from headway.memory.session_record import SessionRecord
from headway.plugin.briefs import own_brief
from headway.project.checkpoints.catalog import Catalog
from headway.project.folder import ProjectError
from headway.project.git.worktrees import WorktreeFolder
from headway.project.state import pin_file as project_pins
from headway.status import plain_sessions
from headway.status.workspace import Workspace
from headway.store import channel_pins, conversations
from headway.store.records import UNATTENDED, Conversation, Session
from headway.types import Json

MARKS = 1000
CHECKPOINTS = 50
SESSIONS = 50


async def conversation(sources: Sources, request: web.Request) -> Json:
    subject = await sources.subject(request)
    found: list[Session]
    related: Json = {}
    if isinstance(subject, SessionRecord):
        [facts] = await asyncio.to_thread(plain_sessions.describe, [subject])
        marks, found, pins = (await asyncio.to_thread(plain_sessions.marks, subject))[-MARKS:], [], []
    else:
        [facts] = await sources.describe([subject])
        key, pins = subject.conversation.id, subject.conversation.pins
        marks, found = await sources.store.run(
            lambda db: (conversations.marks_of(db, key, MARKS), conversations.sessions_of(db, key))
        )
        related = await sources.read(_related, subject.conversation, request.query.get("run", ""), sources)
    parts = (
        breakdown(facts.session.categories, facts.reading)
        if facts.session and facts.session.categories and facts.reading
        else []
    )
    [described] = await sources.with_branches([facts])
    return (
        described
        | related
        | {
            "marks": marks,
            "pins": pins,
            "breakdown": parts,
            "sessions": list(map(_session_json, found[:SESSIONS])),
        }
    )


async def project(sources: Sources, request: web.Request) -> Json:
    """Apart from the rest, because it waits for git. Each part has its own `value` or `problem`."""
    subject = await sources.subject(request)
    workspace, limit = sources.workspace(subject), number(request, "checkpoints") or CHECKPOINTS
    return {
        "pins": await _part(_shared_pins(sources, subject, workspace)),
        "brief": await _part(_brief(sources, subject, workspace)),
        "summary": await _part(_summary(sources, subject)),
        "checkpoints": await _part(asyncio.to_thread(_checkpoints, sources, subject, limit)),
    }


def _related(db: Connection, record: Conversation, run: str, sources: Sources) -> Json:
    origin = conversations.load(db, record.inherits[-1][0]) if record.inherits else None
    return {
        "origin": origin and origin[0].model_dump(include={"id", "title"}),
        "forks": [each.model_dump(include={"id", "title"}) for each in conversations.forks_of(db, record.id)],
        "run": work.run_in(db, record.id, run, sources.config.agents)
        if record.id.split(":")[1] in UNATTENDED
        else None,
        "pinned_by": record.pinned_by,
    }


async def _part(value: Awaitable[object]) -> Json:
    try:
        return {"value": await value}
    except ProjectError as error:
        return {"problem": str(error)}


async def _shared_pins(sources: Sources, subject: Subject, workspace: Workspace) -> Json:
    scopes = {"project": project_pins.stored(workspace.folder), "channel": {}}
    if not isinstance(subject, SessionRecord):
        scopes["channel"] = await sources.store.run(channel_pins.get, subject.conversation.address.channel_id)
    pinned_by = {scope: each.get("pinned_by") or {} for scope, each in scopes.items()}
    return {scope: each.get("pins", []) for scope, each in scopes.items()} | {"pinned_by": pinned_by}


async def _brief(sources: Sources, subject: Subject, workspace: Workspace) -> str:
    if isinstance(subject, SessionRecord):
        return str(await asyncio.to_thread(own_brief, workspace.folder, subject))
    record, folder = subject.conversation, workspace.folder
    owed = stored.owed_now(record, subject.session)
    percent = sources.config.agents[record.address.agent].brief.max_percent
    found = await asyncio.to_thread(stored.material, sources.store, folder, record)
    return str(await asyncio.to_thread(stored.brief, folder, found, owed, percent))


async def _summary(sources: Sources, subject: Subject) -> Json | None:
    """Claude Code's latest, of the session that is in use. The agent no longer has an earlier one."""
    session = subject.id if isinstance(subject, SessionRecord) else subject.conversation.session_id

    def latest(every: Histories) -> Json | None:
        own = every.holding(owner_of(subject))
        summaries = own and own.narrowed(session=session, kinds=[Kind.SUMMARY], speaker=SYSTEM)
        found = summaries and summaries.run(passages.in_order, 1, 0, True)
        return {"at": found[0].at, "text": found[0].text} if found else None

    return await histories.read(sources, latest) if session else None


def _checkpoints(sources: Sources, subject: Subject, limit: int) -> Json:
    """Its own, and those of its folder that are nobody's. Those that people took are never crowded out."""
    workspace, caller = sources.workspace(subject), sources.caller(subject)
    own = None if isinstance(subject, SessionRecord) else subject.conversation.worktree
    worktree = workspace.folder.worktree
    if own and not worktree:  # It was removed, and this is the checkout.
        worktree = WorktreeFolder(workspace.path, Path(own.path)).name
    saved = [
        each
        for each in Catalog(workspace.folder).newest_first()
        if each.owner == caller.owner or (each.owner is None and (each.worktree or "") == worktree)
    ]
    shown = [each for index, each in enumerate(saved) if index < limit or (each.label and not each.automatic)]
    listed = [
        {**each.to_json(caller.request_at), "at": each.created_at, "is_own": bool(own or each.owner)}
        for each in shown
    ]
    return {"listed": listed, "total": len(saved)}


def _session_json(session: Session) -> Json:
    reading = read(session.meter)
    sizes = {"tokens": reading and reading.tokens, "estimated": reading and reading.estimated}
    return {"id": session.id, "ended": session.ended, "active_at": session.meter.active_at, **sizes}
