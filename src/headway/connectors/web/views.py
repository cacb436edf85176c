"""What the page shows of conversations, and the one thing that it changes directly: a restore."""

import asyncio
from collections.abc import Callable

from aiohttp import web
from sqlalchemy import Connection

from headway.config.loader import Config
from headway.context.reading import breakdown, read
from headway.conversation import briefing
from headway.conversation.status import listing
from headway.conversation.status.facts import Facts
from headway.conversation.workspace import PATIENCE_SECONDS, Workspace, Workspaces
from headway.project.checkpoints import History
from headway.project.pins import project_pins
from headway.project.previews import OutdatedPreview, Restore
from headway.project.project import Project
from headway.store import conversations
from headway.store.conversations import Listed
from headway.store.database import Store
from headway.store.records import Json, Session
from headway.store.state_dir import StateDir

MARKS = 1000
CHECKPOINTS = 50
SESSIONS = 50
DIFF_CHARACTERS = 200_000


class Views:
    def __init__(
        self, config: Config, store: Store, state: StateDir, answer: Callable[[Json], web.Response]
    ) -> None:
        self.workspaces = Workspaces()
        self._config = config
        self._store = store
        self._state = state
        self._answer = answer
        self._previewed: dict[str, str] = {}  # For a restore that does not say which preview it follows.

    async def agents(self, _: web.Request) -> web.Response:
        agents = [
            {"name": each.name, "description": each.description, "folder": str(each.folder)}
            for each in self._config.agents.values()
        ]
        return self._answer({"title": self._config.title, "agents": agents})

    async def overview(self, request: web.Request) -> web.Response:
        limit, matching = request.query.get("limit"), request.query.get("q", "").replace("\0", "")
        if limit is not None and not (limit.isdecimal() and len(limit) < 8):
            raise web.HTTPBadRequest(text="`limit` must be a whole number.")
        listed = await self._store.run(conversations.most_urgent, int(limit) if limit else None, matching)
        total = await self._store.run(conversations.count, matching)
        return self._answer(listing.to_json(await self._describe(listed), total))

    async def conversation(self, request: web.Request) -> web.Response:
        listed, sessions, marks = await self._store.run(_load, request.match_info["id"])
        [facts] = await self._describe([listed])
        session, reading = listed.session, facts.reading
        details = {
            "marks": marks,
            "pins": listed.conversation.pins,
            "breakdown": breakdown(session.categories, reading)
            if session and session.categories and reading
            else [],
            "sessions": [_session_json(each) for each in sessions[:SESSIONS]],
        }
        return self._answer(facts.to_json() | details)

    async def project(self, request: web.Request) -> web.Response:
        """Apart from the rest, because the brief waits for git."""
        (record, session, _), workspace = await self._workspace(request)
        shared = project_pins(workspace.folder)
        newest = await asyncio.to_thread(lambda: History(workspace.folder).newest(CHECKPOINTS))
        memory = await self._store.run(briefing.stored_memory, record)
        agent = self._config.agents[record.address.agent]
        brief = await briefing.preview(agent, workspace, record, session, *memory)
        return self._answer(
            {
                "pins": shared,
                "brief": brief,
                "checkpoints": [{**each.to_json(), "at": each.created_at} for each in newest],
            }
        )

    async def checkpoint(self, request: web.Request) -> web.Response:
        _, workspace = await self._workspace(request)

        def look(project: Project) -> Json:
            found = project.find_checkpoint(request.match_info["name"])
            patch, preview = (
                project.diff(found.name),
                project.preview_restore(found.name, files=bool(found.tree)),
            )
            self._previewed[found.name] = preview.fingerprint
            return {
                "diff": patch[:DIFF_CHARACTERS],
                "diff_is_cut": len(patch) > DIFF_CHARACTERS,
                **_restore_json(preview),
            }

        return self._answer(await workspace.write(look))

    async def restore(self, request: web.Request) -> web.Response:
        _, workspace = await self._workspace(request)

        def act(project: Project) -> Restore:
            found = project.find_checkpoint(request.match_info["name"])
            previewed = self._previewed.pop(found.name, None)
            return project.restore(
                found.name, files=bool(found.tree), expected=request.query.get("preview", previewed)
            )

        try:
            return self._answer(_restore_json(await workspace.write(act)))
        except OutdatedPreview as outdated:
            self._previewed[outdated.preview.checkpoint.name] = outdated.preview.fingerprint
            raise web.HTTPPreconditionFailed(text=str(outdated)) from None

    async def _describe(self, listed: list[Listed]) -> list[Facts]:
        return await listing.describe(
            listed, self._config, self.workspaces, self._state, True, PATIENCE_SECONDS
        )

    async def _workspace(self, request: web.Request) -> tuple[Listed, Workspace]:
        listed = await self._store.run(_listed, request.match_info["id"])
        agent = self._config.agents.get(listed.conversation.address.agent)
        if not (agent and agent.folder.is_dir() and listed.conversation.runs_here):
            raise web.HTTPConflict(
                text="This agent's files are not on this machine. !checkpoints and !brief work in its chat."
            )
        return listed, self.workspaces.of(agent, listed.conversation)


def _listed(db: Connection, key: str) -> Listed:
    if "\0" in key or (loaded := conversations.load(db, key)) is None:
        raise web.HTTPNotFound(text="There is no such conversation.")
    return Listed(*loaded, conversations.queue_depths(db).get(key, 0))


def _load(db: Connection, key: str) -> tuple[Listed, list[Session], list[Json]]:
    return _listed(db, key), conversations.sessions_of(db, key), conversations.marks_of(db, key, MARKS)


def _session_json(session: Session) -> Json:
    reading = read(session.meter)
    sizes = {"tokens": reading and reading.tokens, "window": reading and reading.window}
    return {"id": session.id, "ended": session.ended, "active_at": session.meter.active_at, **sizes}


def _restore_json(restore: Restore) -> Json:
    return {
        "state_changes": restore.state_changes,
        "written": restore.written,
        "deleted": restore.deleted,
        "kept": restore.kept,
        "warnings": restore.warnings,
        "groups": restore.groups(),
        "verdict": restore.verdict(),
        "fingerprint": restore.fingerprint,
        "undo": restore.undo.name if restore.undo else None,
    }
