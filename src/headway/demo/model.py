"""A scripted stand-in for the Anthropic Messages API, on loopback. The demo and the tests both use it."""

import asyncio
import json
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from aiohttp import web

from headway.types import Json

ASKS_FOR_SUMMARY = "create a detailed summary of"
SUMMARY = "<analysis>Scripted.</analysis><summary>A scripted summary of the work so far.</summary>"


@dataclass
class Step:
    """The answer to one model call."""

    text: str | None = None
    tools: list[tuple[str, Json]] = field(default_factory=list)
    tokens: int | None = None  # The size of the call's input. By default, four characters a token.
    error: tuple[int, str] | None = None
    times: int = 1  # Claude Code repeats a failed call, so an error may have to answer several.
    hold: asyncio.Event | None = None  # The last block stays unfinished until this is set.
    pace: float = 0  # Seconds between words.
    opening_usage: Json = field(default_factory=dict)  # Changes to the usage that `message_start` gives.
    final_usage: Json | None = None  # In place of the usage that `message_delta` gives.
    headers: dict[str, str] = field(default_factory=dict)  # For an error.


class ModelCall(NamedTuple):
    body: Json
    is_compaction: bool
    previous_tokens: int = 0  # The size of the session's last call, unless a compaction came between.

    @property
    def texts(self) -> list[str]:
        """Tool results too: in mid-turn, that is where Claude Code puts what a hook adds."""
        return [text for message in self.body["messages"] for text in _texts(message, with_results=True)]

    @property
    def prompt(self) -> str:
        """The last thing that the user's side wrote."""
        written = (text for each in self.body["messages"] if each["role"] == "user" for text in _texts(each))
        return next(
            (text for text in reversed(list(written)) if not text.startswith("<system-reminder>")), ""
        )


class ScriptedModel:
    def __init__(self, improvise: Callable[[ModelCall], Step] = lambda _: Step("Okay.")) -> None:
        """Planned steps answer first, in order. `improvise` answers when there are none."""
        self.planned: deque[Step] = deque()
        self.improvise = improvise
        self.compaction = Step(SUMMARY)
        self.calls: deque[ModelCall] = deque(maxlen=200)
        self.url = ""
        self._sizes: dict[str, int] = {}

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=256 << 20)
        app.add_routes(
            [web.post("/v1/messages", self._answer), web.post("/v1/messages/count_tokens", _count)]
        )
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    def plan(self, *steps: Step) -> None:
        self.planned.extend(step for step in steps for _ in range(step.times))

    def _choose(self, body: Json) -> Step:
        if not body.get("tools") and body.get("max_tokens", 0) < 2:
            return Step("ok")  # A probe of the model's name.
        latest = [each for each in body["messages"] if each["role"] == "user"][-1]
        is_compaction = any(ASKS_FOR_SUMMARY in text for text in _texts(latest))
        call = ModelCall(body, is_compaction, self._sizes.get(_session(body), 0))
        self.calls.append(call)
        if call.is_compaction:
            return self.compaction
        return self.planned.popleft() if self.planned else self.improvise(call)

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        body = await request.json()
        step = self._choose(body)
        if step.error:
            error = {"type": "error", "error": {"type": "api_error", "message": step.error[1]}}
            return web.json_response(error, status=step.error[0], headers=step.headers)
        tokens = step.tokens or len(await request.read()) // 4
        self._sizes[_session(body)] = 0 if step is self.compaction else tokens
        message = _message(body, step, tokens)
        if not body.get("stream"):
            return web.json_response(message)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with suppress(ConnectionError):  # Claude Code was interrupted or killed.
            await response.prepare(request)
            for event in _events(message, step):
                if step.hold and event == {
                    "type": "content_block_stop",
                    "index": len(message["content"]) - 1,
                }:
                    await step.hold.wait()
                if step.pace:
                    await asyncio.sleep(step.pace)
                await response.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
        return response


async def _count(request: web.Request) -> web.Response:
    return web.json_response({"input_tokens": len(await request.read()) // 4})


def _session(body: Json) -> str:
    return str(body.get("metadata"))


def _texts(message: Json, with_results: bool = False) -> Iterator[str]:
    content = message.get("content", [])
    for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        if block["type"] == "text":
            yield block["text"]
        elif block["type"] == "tool_result" and with_results:
            yield from _texts(block)


def _message(body: Json, step: Step, tokens: int) -> Json:
    blocks: list[Json] = [] if step.text is None else [{"type": "text", "text": step.text}]
    blocks += [
        {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex[:20]}", "name": name, "input": given}
        for name, given in step.tools
    ]
    # Split as a warm cache splits it, where `input_tokens` alone says nothing of the size.
    written = tokens // 20
    usage = {
        "input_tokens": 3,
        "cache_creation_input_tokens": written,
        "cache_read_input_tokens": tokens - written - 3,
    }
    return {
        "id": f"msg_{uuid.uuid4().hex[:20]}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": blocks,
        "stop_reason": "tool_use" if step.tools else "end_turn",
        "stop_sequence": None,
        "usage": {**usage, "output_tokens": 50},
    }


def _events(message: Json, step: Step) -> Iterator[Json]:
    by_word = step.pace > 0
    opening: Json = {
        **message,
        "content": [],
        "stop_reason": None,
        "usage": {**message["usage"], "output_tokens": 1, **step.opening_usage},
    }
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            start, words = {**block, "text": ""}, block["text"].split(" ") if by_word else [block["text"]]
            deltas = [
                {"type": "text_delta", "text": (" " if number else "") + word}
                for number, word in enumerate(words)
            ]
        else:
            start = {**block, "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "usage": step.final_usage or message["usage"], "delta": ending}
    yield {"type": "message_stop"}
