"""What the page's routes read from, and how an id in an address becomes a conversation or a plain session."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TypeVar

from aiohttp import web
from sqlalchemy import Connection

from headway.commands.caller import Caller, Front
from headway.config.loader import Config
from headway.history.intake import Scrub
from headway.memory.access import Viewer
from headway.memory.session_record import SessionRecord
from headway.project.checkpoints.catalog import Catalog
from headway.project.checkpoints.checkpoint import Turn
from headway.project.folder import ProjectError
from headway.project.git.process import git_text
from headway.status import listing, plain_sessions
from headway.status.report import StatusReport, standing_of
from headway.status.workspace import PATIENCE_SECONDS, Workspace, Workspaces
from headway.store import conversations
from headway.store.conversations import Listed
from headway.store.database import Store
from headway.store.records import Address, Conversation, ConversationState
from headway.store.state_dir import StateDir
from headway.types import Json

T = TypeVar("T")
Subject = Listed | SessionRecord

WEB_CONVERSATION = re.compile(r"([^:]+):web:([\w-]{1,64})", re.ASCII)


@dataclass
class Sources:
    config: Config
    store: Store
    state: StateDir
    scrub: Scrub
    workspaces: Workspaces = field(default_factory=Workspaces)

    async def read(self, query: Callable[..., T], *args: object) -> T:
        """For a long one, which the turns' writes must not queue behind."""
        return await asyncio.to_thread(self.store.run_here, query, *args)

    async def subject(self, request: web.Request) -> Subject:
        key = request.match_info["id"]
        if plain := plain_sessions.find(key):
            return plain
        if listed := await self.store.run(_listed, key):
            return listed
        chat = WEB_CONVERSATION.fullmatch(key)
        if chat and chat[1] in self.config.agents:  # Nothing is said yet.
            return Listed(
                Conversation(id=key, address=Address(agent=chat[1], platform="web", channel=chat[2])), None, 0
            )
        raise web.HTTPNotFound(text="There is no such conversation.")

    async def describe(self, listed: list[Listed]) -> list[StatusReport]:
        return await listing.describe(
            listed, self.config, self.workspaces, self.state, True, PATIENCE_SECONDS
        )

    async def with_branches(self, described: list[StatusReport]) -> list[Json]:
        """With no worktree to look at, a status has the checkout's branch, which is not its own."""
        branches_in = cache(_branches_in)

        def branch(report: StatusReport) -> Json | None:
            record, agent, seen = report.conversation, report.agent, report.workspace
            own = record.worktree if record and not record.folder else None
            if own and not own.exists and record and agent:
                known = branches_in(agent.folder) if record.runs_here else None
                is_deleted = known is not None and own.branch not in known
                if record.state is not ConversationState.IDLE:  # It is being made.
                    return {"name": own.branch}
                note = "deleted" if is_deleted else "worktree removed"
                return {"name": own.branch, "note": note, "is_deleted": is_deleted}
            if own and not (seen and seen.path == own.path):
                return {"name": own.branch}
            if not own and record and agent and agent.isolation == "worktree" and not record.session_id:
                return None
            name = seen and (seen.branch or seen.commit)
            return {"name": name, "note": standing_of(seen)} if seen and name else None

        return await asyncio.to_thread(
            lambda: [each.to_json() | {"branch": branch(each)} for each in described]
        )

    def workspace(self, subject: Subject) -> Workspace:
        if isinstance(subject, SessionRecord):
            return self.workspaces[Path(subject.root)]
        agent = self.config.agents.get(subject.conversation.address.agent)
        if not (agent and agent.folder.is_dir() and subject.conversation.runs_here):
            raise web.HTTPConflict(
                text="This agent's files are not on this machine. !checkpoints and !brief work in its chat."
            )
        return self.workspaces.of(agent, subject.conversation)

    def caller(self, subject: Subject) -> Caller:
        """The page's users can read every conversation. What they store is the subject's alone."""
        viewer = Viewer(self.workspace(subject).path, store=self.store, scrub=self.scrub)
        return Caller(Front.PAGE, viewer, owner_of(subject), place="")

    async def turns(self, subject: Subject) -> dict[str, list[str]] | None:
        """What can be done with each turn whose checkpoint is kept. None if its files cannot be read here."""

        def actions(turn: Turn) -> list[str]:
            if not turn.undone:
                return ["undo"]
            return ["redo", *(["undo"] if turn.can_be_undone else ["rest"] if turn.undone.left else [])]

        def find() -> dict[str, list[str]]:
            saved = Catalog(self.workspace(subject).folder).newest_first()
            return {
                each.name: actions(each.turn)
                for each in saved
                if each.turn and each.owner == owner_of(subject)
            }

        with suppress(web.HTTPConflict, ProjectError):
            return await asyncio.to_thread(find)
        return None


View = Callable[[Sources, web.Request], Awaitable[Json]]


def number(request: web.Request, name: str) -> int | None:
    given = request.query.get(name)
    if given is not None and not (given.isdecimal() and len(given) < 8):
        raise web.HTTPBadRequest(text=f"`{name}` must be a whole number.")
    return int(given) if given else None


def owner_of(subject: Subject) -> str:
    """Its name in the history and in checkpoints."""
    return subject.id if isinstance(subject, SessionRecord) else subject.conversation.id


def _branches_in(folder: Path) -> set[str] | None:
    with suppress(ProjectError):
        return set(git_text(folder, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split())
    return None


def _listed(db: Connection, key: str) -> Listed | None:
    if "\0" in key or (loaded := conversations.load(db, key)) is None:
        return None
    return Listed(
        *loaded, conversations.queue_depths(db).get(key, 0), conversations.costs(db, [key]).get(key) or None
    )
