"""Piped input: one message a line, each answered before the next is read."""

import asyncio
import io
import sys
import threading
from collections.abc import AsyncIterator

from sqlalchemy import Connection

from headway.connectors.terminal.connector import TerminalConnector
from headway.errors import HeadwayError
from headway.gateway.connector import Receipt
from headway.replies import words
from headway.store import conversations, inbox, outbox
from headway.store.database import Store
from headway.store.records import ConversationState, MessageKind

POLL_SECONDS = 0.03


async def converse(terminal: TerminalConnector, store: Store) -> None:
    state = await settled(store, terminal.conversation)
    async for line in _lines():
        if line.strip():
            state = await exchange(terminal, store, line)
    while state is ConversationState.WAITING:
        state = await exchange(terminal, store, "!deny Nobody is there to answer.")
    if terminal.failed_turns:
        raise HeadwayError(f"{words.plural(terminal.failed_turns, 'turn')} failed.")


async def exchange(terminal: TerminalConnector, store: Store, text: str) -> ConversationState:
    if await terminal.say(text) is Receipt.NOT_STORED:
        raise HeadwayError("The message could not be stored, so it was not run.")
    return await settled(store, terminal.conversation)


async def settled(store: Store, conversation: str) -> ConversationState:
    """Waits until all is answered and shown, or the agent waits for a person."""
    while (state := await store.run(_state, conversation)) is ConversationState.WORKING:
        await asyncio.sleep(POLL_SECONDS)
    return state


def _state(db: Connection, key: str) -> ConversationState:
    messages, loaded = inbox.open_messages(db, key), conversations.load(db, key)
    state = loaded[0].state if loaded else ConversationState.IDLE
    is_open = any(
        each.kind is MessageKind.COMMAND or state is not ConversationState.WAITING for each in messages
    )
    return ConversationState.WORKING if is_open or outbox.next_pending(db, key) else state


async def _lines() -> AsyncIterator[str]:
    """Each is read on a daemon thread, which cannot hold up an exit as the loop's own threads would."""
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[str] = asyncio.Queue()
    stdin = io.TextIOWrapper(io.FileIO(sys.stdin.fileno(), closefd=False), "utf-8-sig", "replace")

    def read() -> None:
        loop.call_soon_threadsafe(lines.put_nowait, stdin.readline())

    while True:
        threading.Thread(target=read, daemon=True).start()
        if not (line := await lines.get()):
            return
        yield line
