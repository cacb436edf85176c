"""Keeping a copy of Claude Code's transcript in the store, so that another worker can resume it."""

import asyncio

from headway.agent.launch import Host
from headway.context.events import Row
from headway.context.transcript import find_transcript
from headway.conversation.engine.ledger import Ledger
from headway.store import transcripts


class Mirror:
    """It writes through the ledger, so a worker that was superseded can add nothing."""

    def __init__(self, ledger: Ledger, host: Host) -> None:
        self._ledger = ledger
        self._host = host

    async def append(self, key: Row, entries: list[Row]) -> None:
        session_id, subpath = key["session_id"], key.get("subpath", "")
        await self._ledger.query_until_closing(
            lambda db: transcripts.append(db, session_id, subpath, entries)
        )

    async def load(self, key: Row) -> list[Row] | None:
        session_id, subpath, agent = key["session_id"], key.get("subpath", ""), self._ledger.agent
        entries = await self._ledger.query(transcripts.load, session_id, subpath)
        if entries or subpath:
            return entries or None
        # A session from before the move to a database. Only what it adds next would be mirrored.
        if path := find_transcript(session_id, agent.folder, self._host.claude_home(agent)):
            await self.append(key, entries := await asyncio.to_thread(transcripts.read_file, path))
        return entries or None
