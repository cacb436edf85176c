"""One use of a command, and all that a command may ask of its conversation."""

import secrets
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from sqlalchemy import Connection

from headway.agent.launch import RepositoryCommand
from headway.chat.requests import Decision
from headway.config.settings import Agent
from headway.memory.access import Viewer
from headway.memory.brief import Material
from headway.project.folder import Folder
from headway.project.worktrees import Removal
from headway.replies.reply import Button, File, Reply
from headway.status.workspace import Workspace
from headway.store import files
from headway.store.records import Confirmation, Conversation, InboxMessage, Outgoing, Session

P = ParamSpec("P")
T = TypeVar("T")

CONFIRM_SECONDS = 600
FILE_CHARACTERS = 2 << 20


class ConversationControls(Protocol):
    @property
    def claude_home(self) -> Path | None: ...

    @property
    def agent(self) -> Agent: ...

    @property
    def lacks_worktree(self) -> bool:
        """It should have one of its own, so `workspace` is somebody else's folder."""

    @property
    def workspace(self) -> Workspace: ...
    @property
    def record(self) -> Conversation: ...
    @property
    def session(self) -> Session | None: ...
    @property
    def waiting(self) -> list[InboxMessage]:
        """What the agent has not read yet, in the order that it will."""

    @property
    def is_warm(self) -> bool: ...

    async def query(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T: ...

    async def viewer(self, command: InboxMessage) -> Viewer:
        """What the command's sender may see."""

    async def with_material(self, work: Callable[[Folder, Material], T]) -> T:
        """`work` gets what the brief is made of, and runs in a thread of its own."""

    async def prepare_status(self) -> None:
        """Wait a moment for limits that Claude Code is about to report."""

    def status_was_shown(self) -> None: ...

    async def measure(self) -> None:
        """Ask Claude Code what fills the context now."""

    async def stop(self, command: InboxMessage) -> list[InboxMessage] | None:
        """End the turn and any background work. Gives the prompts that it had not begun, or None if idle."""

    async def cancel_job(self, job: str) -> None: ...

    def repeats_last_stop(self, command: InboxMessage) -> bool: ...

    async def drop(self, message: InboxMessage) -> bool:
        """False if the agent has read it by now."""

    async def reset(self, command: InboxMessage) -> None: ...
    async def resume(self, session: Session) -> None: ...

    async def repository_commands(self) -> list[RepositoryCommand]: ...

    async def fork(self, command: InboxMessage, title: str) -> Conversation:
        """It is stored, but has no thread yet."""

    async def remove_worktree(self, only_if_untouched: bool = False) -> Removal | None: ...

    async def decide(self, command: InboxMessage, token: str | None, decision: Decision) -> Reply | None:
        """Answer the agent's open request. Returns what to say, unless the request itself shows it."""


@dataclass
class Call:
    """What a command changes or writes is stored in the same commit as its reply."""

    conversation: ConversationControls
    message: InboxMessage
    scrub: Callable[[str], str]
    name: str = ""
    argument: str = ""
    confirms: str | None = None  # For a command that `!confirm` runs again, the fingerprint of its preview.
    changes: dict[str, Any] = field(default_factory=dict)
    writes: list[Callable[[Connection], object]] = field(default_factory=list)
    posts_elsewhere: list[Outgoing] = field(default_factory=list)  # For other conversations.

    def change(self, **fields: Any) -> None:
        self.changes.update(fields)

    def write(
        self, work: Callable[Concatenate[Connection, P], object], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        self.writes.append(lambda db: work(db, *args, **kwargs))

    def attach(self, name: str, text: str) -> File:
        file = File(name=name, key=uuid.uuid4().hex)
        self.write(files.put, file.key, self.scrub(text)[:FILE_CHARACTERS].encode(errors="replace"))
        return file

    def ask_to_confirm(
        self, label: str, command: str, fingerprint: str | None = None, options: dict[str, str] | None = None
    ) -> Button:
        """`!confirm`, or this button, then runs `command`: once, soon, and for the same person."""
        token, expires_at = secrets.token_hex(4), time.time() + CONFIRM_SECONDS
        self.withdraw_confirmation()
        pending = Confirmation(
            token=token,
            command=command,
            expires_at=expires_at,
            fingerprint=fingerprint,
            options=options or {},
        )
        self.changes["confirmations"][self.message.author] = pending
        return Button(label=label, command=f"!confirm {token}", danger=True)

    def withdraw_confirmation(self) -> None:
        """The sender's own, and any that has expired."""
        waiting, now = self.conversation.record.confirmations.items(), time.time()
        self.change(
            confirmations={
                author: each
                for author, each in waiting
                if author != self.message.author and each.expires_at > now
            }
        )
