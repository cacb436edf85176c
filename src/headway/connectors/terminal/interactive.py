"""A prompt that stays usable while the agent works, with the draft above it and the gauge below."""

import asyncio
import time

import click
from prompt_toolkit import ANSI, PromptSession
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.patch_stdout import patch_stdout

from headway.chat.table import COMMANDS
from headway.connectors.terminal.connector import TerminalConnector
from headway.context.usage import read
from headway.replies import words
from headway.store import conversations
from headway.store.database import Store
from headway.store.records import ConversationState

DRAFT_LINES = 8
HINT = "!help lists the commands. Ctrl-C stops a turn; Ctrl-D leaves."


class InteractiveChat:
    def __init__(self, terminal: TerminalConnector, store: Store) -> None:
        self._terminal = terminal
        self._store = store
        self._state = ConversationState.IDLE
        self._gauge = ""
        self._session: PromptSession[str] = PromptSession(
            self._lead,
            completer=WordCompleter([f"!{name}" for name in COMMANDS], sentence=True),
            complete_while_typing=False,
            bottom_toolbar=self._toolbar,
            erase_when_done=True,
        )
        self._begun_at: float | None = None  # Of the line that is being typed.
        self._session.default_buffer.on_text_changed += self._note_typing

    async def converse(self) -> None:
        agent = self._terminal.agents[0]
        click.echo(f"{agent.name}, in {agent.folder}\nPermissions: {agent.permissions_in_words}.\n{HINT}\n")
        with patch_stdout(raw=True):
            watching = asyncio.create_task(self._watch())
            try:
                while (text := await self._read()) is not None:
                    if text.strip():
                        click.secho(f"> {text}\n", bold=True)
                        await self._terminal.say(text, self._begun_at)
            finally:
                watching.cancel()

    async def _read(self) -> str | None:
        self._begun_at = None
        try:
            return await self._session.prompt_async(handle_sigint=False)
        except KeyboardInterrupt:
            return "" if self._state is ConversationState.IDLE else "!stop"
        except EOFError:
            return None

    def _note_typing(self, line: Buffer) -> None:
        self._begun_at = (self._begun_at or time.time()) if line.text else None

    async def _watch(self) -> None:
        while True:
            self._terminal.has_changed.clear()
            if loaded := await self._store.run(conversations.load, self._terminal.conversation):
                conversation, session = loaded
                reading = read(session.meter) if session and not conversation.has_expired(session) else None
                self._state, self._gauge = conversation.state, words.gauge_line(reading) if reading else ""
            self._session.app.invalidate()
            await self._terminal.has_changed.wait()

    def _lead(self) -> ANSI:
        draft = (
            self._terminal.draft.splitlines()[-DRAFT_LINES:]
            if self._state is ConversationState.WORKING
            else []
        )
        return ANSI("\n".join([*draft, "> "]))

    def _toolbar(self) -> str:
        state = {ConversationState.WORKING: "working", ConversationState.WAITING: "waiting for you"}.get(
            self._state
        )
        return " · ".join(filter(None, [self._terminal.agents[0].name, self._gauge, state]))
