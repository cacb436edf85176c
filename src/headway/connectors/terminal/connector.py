"""One person, one agent, one conversation. Replies are printed; a draft is kept for the prompt to show."""

import asyncio
import getpass
import time
import uuid
from pathlib import Path
from typing import NamedTuple

import click

from headway.config.settings import Agent
from headway.connectors.terminal import ansi
from headway.gateway.connector import Connector, Incoming, Receipt, Reception
from headway.replies.reply import Reply
from headway.store.records import Address, conversation_id
from headway.store.signals import Measurement

CHANNEL = "local"


class TerminalPiece(NamedTuple):
    text: str
    is_draft: bool
    is_shown: bool


class TerminalConnector(Connector[TerminalPiece]):
    platform = "terminal"
    is_shared = False
    can_revise = False
    draft_delay = 0.2
    edit_interval = 0.1

    def __init__(self, agent: Agent, downloads: Path) -> None:
        super().__init__([agent])
        self.conversation = conversation_id(agent.name, self.platform, CHANNEL)
        self.draft = ""
        self.failed_turns = 0
        self.has_changed = asyncio.Event()
        self._downloads = downloads

    async def start(self, reception: Reception) -> None:
        self._reception, self.connected_since = reception, time.time()

    async def stop(self) -> None:
        self.connected_since = None

    async def say(self, text: str, begun_at: float | None = None) -> Receipt:
        return await self._reception.receive(
            self, Incoming(uuid.uuid4().hex, CHANNEL, getpass.getuser(), text, begun_at=begun_at)
        )

    def render(self, reply: Reply, address: Address) -> list[TerminalPiece]:
        text = ansi.render(reply)
        return [TerminalPiece(text, reply.is_draft, not reply.only_closes_draft)] if text else []

    async def post(self, address: Address, piece: TerminalPiece, key: str) -> str:
        if piece.is_draft:
            self.draft = piece.text
        elif piece.is_shown:
            click.echo(piece.text + "\n")
        self.has_changed.set()
        return key

    async def edit(self, address: Address, reference: str, piece: TerminalPiece, key: str) -> None:
        self.draft = ""
        await self.post(address, piece, key)

    async def upload(self, address: Address, name: str, content: bytes, key: str) -> None:
        path = self._downloads / uuid.uuid4().hex[:8] / name
        path.parent.mkdir(parents=True)
        path.write_bytes(content)
        click.echo(f"📎 {ansi.harmless(str(path))}\n")

    # As a watcher of the gateway.

    def changed(self, conversation: str) -> None:
        self.has_changed.set()

    def measured(self, measurement: Measurement) -> None:
        self.failed_turns += measurement.kind == "turn" and measurement.label != "ok"
