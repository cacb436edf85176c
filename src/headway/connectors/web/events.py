"""Server-sent events for the open pages. A page that falls behind is dropped, and reloads what it shows."""

import asyncio
import json
from contextlib import suppress

from aiohttp import web

from headway.types import Json

BACKLOG = 1000
KEEP_ALIVE_SECONDS = 5  # The page takes a longer silence for a dead connection.


class Events:
    def __init__(self) -> None:
        self._pages: set[asyncio.Queue[Json | None]] = set()

    def publish(self, event: Json) -> None:
        for page in list(self._pages):
            if page.qsize() < BACKLOG:
                page.put_nowait(event)
            else:
                self._drop(page)

    def close(self) -> None:
        for page in list(self._pages):
            self._drop(page)

    async def stream(self, request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(
            headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        )
        page: asyncio.Queue[Json | None] = asyncio.Queue()
        self._pages.add(page)
        event: Json | None = {"type": "hello"}
        try:
            with suppress(ConnectionError):
                await response.prepare(request)
                while event:
                    await response.write(f"data: {json.dumps(event)}\n\n".encode())
                    try:
                        event = await asyncio.wait_for(page.get(), KEEP_ALIVE_SECONDS)
                    except TimeoutError:
                        event = {"type": "ping"}
        finally:
            self._pages.discard(page)
        return response

    def _drop(self, page: asyncio.Queue[Json | None]) -> None:
        self._pages.discard(page)
        page.put_nowait(None)
