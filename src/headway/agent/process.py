"""One Claude Code process, kept warm between turns.

One task connects, reads every frame and disconnects, as the SDK requires. It reads between turns too,
because background work starts turns that nobody prompted.
"""

import asyncio
import logging
import os
import re
import shutil
import time
import uuid
import warnings
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from headway.agent import container
from headway.agent.events import costs_of
from headway.agent.launch import AgentEventHandler, Launch, RepositoryCommand, StartFailed, TranscriptGone
from headway.agent.reaper import reap
from headway.context import Row
from headway.context.activity import blocks
from headway.context.events import Called, Limits, decode
from headway.context.meter import PERCENT_OVERRIDE, lowered_point

if TYPE_CHECKING:
    from claude_agent_sdk import ClaudeSDKClient

log = logging.getLogger(__name__)

LIMITS_SECONDS = 60  # Claude Code's own settings can move the window while it runs.
CONTROL_SECONDS = 3
INTERRUPT_SECONDS = 2
FRAME_LAG_SECONDS = 1
QUICK_ANSWER_SECONDS = 0.1
LAST_MEASURE_SECONDS = 0.5
# A leading slash would run a command, and `@path` would pull in a file with no approval.
INTERPRETED = re.compile(r"^\s*/|(?<!\S)@\S")
FILE_MENTION = re.compile(r"(?<!\S)@(\S+)")
NOT_CONTENT = ("free", "buffer", "deferred")

# It warns that allowed tools skip the permission callback, which is what allowing them is for.
warnings.filterwarnings("ignore", message=".*can_use_tool.*")


async def load_sdk() -> None:
    await asyncio.to_thread(import_module, "headway.agent.options")


class Claude:
    def __init__(self, launch: Launch, handler: AgentEventHandler) -> None:
        self.launch = launch
        self._handler = handler
        self._tag = uuid.uuid4().hex
        self._stderr: deque[str] = deque(maxlen=5)
        self._connected: asyncio.Future[ClaudeSDKClient] = asyncio.get_running_loop().create_future()
        self._measuring: asyncio.Task[None] | None = None
        self._counting: asyncio.Task[None] | None = None
        self._measured_at = -float("inf")
        self._is_wanted = asyncio.Event()
        self._is_between_turns = asyncio.Event()
        self._is_between_turns.set()
        self._open_calls: set[str] = set()
        self._calls_changed = asyncio.Event()
        self._tokens = 0
        self.is_stopped = False
        self._ending = False
        self._life = asyncio.create_task(self._live())

    @property
    def is_running(self) -> bool:
        return self._connected.done() and not (self.is_stopped or self._ending)

    async def started(self) -> None:
        await asyncio.shield(self._connected)

    async def prompt(self, prompt_id: str, content: list[Row]) -> None:
        """Send text that stays text."""
        verbatim = any(INTERPRETED.search(block.get("text", "")) for block in content)
        await self._send(prompt_id, content, {"client_composed": True} if verbatim else {})

    async def command(self, prompt_id: str, line: str) -> None:
        """Send one of Claude Code's own slash commands."""
        await self._send(prompt_id, line, {})

    async def repository_command(self, prompt_id: str, before: list[Row], line: str) -> None:
        """Claude Code interprets this prompt, so each `@path` in it is broken by an invisible character."""

        def harmless(mention: re.Match[str]) -> str:
            is_package = (
                re.fullmatch(r"[\w-]+(/[\w-]+)?", mention[1])
                and not (self.launch.folder / mention[1][:200]).exists()
            )
            return mention[0] if is_package else f"@\u200b{mention[1]}"

        blocks = [*before, {"type": "text", "text": line}]
        safe = [
            each | {"text": FILE_MENTION.sub(harmless, each["text"])} if "text" in each else each
            for each in blocks
        ]
        await self._send(prompt_id, safe, {})

    async def repository_commands(self) -> list[RepositoryCommand]:
        """Those that existed when the process started, without built-in commands and their namesakes."""
        listed = (await self._client.get_server_info() or {}).get("commands", [])
        own = {
            name
            for each in listed
            if each.get("builtin")
            for name in (each["name"], *each.get("aliases", []))
        }
        return [
            RepositoryCommand(each["name"], each.get("argumentHint") or "", each.get("description") or "")
            for each in listed
            if each["name"] not in own
        ]

    async def costs(self) -> dict[str, float] | None:
        try:
            return costs_of((await self._control("get_usage", skip_behaviors=True))["session"]["model_usage"])
        except Exception as error:
            log.warning(
                "Claude Code did not report its spending, so that waits for the turn's end: %s", error
            )
            return None

    async def withdraw(self, prompt_id: str) -> bool:
        """Take a prompt back out of Claude Code's queue. False if it is too late."""
        with suppress(Exception):
            answer = await self._control("cancel_async_message", message_uuid=prompt_id)
            return bool(answer["cancelled"])
        return False

    async def interrupt(self) -> bool:
        """End the turn, and drop the prompts that wait. False if Claude Code does not comply."""
        with suppress(Exception):
            async with asyncio.timeout(INTERRUPT_SECONDS):
                await self._control("interrupt", cancel_queued=True)
                return await self._is_between_turns.wait()
        return False

    async def measure(self) -> None:
        """Ask for the window, the compaction point and what fills the context."""
        # `detail: summary` answers from local estimates. The SDK's own method makes some 30 API calls.
        try:
            usage = await self._control("get_context_usage", detail="summary")
            settings = (await self._control("get_settings"))["effective"]
        except Exception as error:
            log.warning("Claude Code did not report its limits: %s", error)
            self._measured_at = -float("inf")
            return
        used = [
            (each["name"], each["tokens"])
            for each in usage["categories"]
            if each.get("kind") not in NOT_CONTENT
        ]
        # With the source "auto", a threshold is reported but nothing happens until the API refuses.
        compacts = usage.get("isAutoCompactEnabled") and usage.get("autocompactSource") != "auto"
        overhead = sum(tokens for name, tokens in used if name != "Messages")
        point, docker = usage.get("autoCompactThreshold") if compacts else None, self.launch.agent.docker
        env = {**(docker.env if docker.enabled else {}), **os.environ, **settings.get("env", {})}
        point = point and lowered_point(point, str(env.get(PERCENT_OVERRIDE, "")))
        self._handler.learn(self.launch.session_id, Limits(usage["maxTokens"], point, overhead), used)

    async def measured(self) -> None:
        """Returns once the limits that are due have been reported."""
        if self._measuring and not self._measuring.done():
            self._is_wanted.set()
            await asyncio.wait([self._measuring])

    async def stop(self) -> None:
        """Returns once the process, and all that it started, has ended."""
        self.is_stopped = True
        with suppress(TimeoutError):  # The session keeps its limits for as long as it lasts.
            await asyncio.wait_for(self.measured(), LAST_MEASURE_SECONDS)
        if not (self._ending or self._life.cancelling()):
            self._life.cancel()
        await asyncio.wait([self._life])

    @property
    def _client(self) -> "ClaudeSDKClient":
        return self._connected.result()

    @property
    def _query(self) -> Any:
        """The SDK's typed messages drop fields that the meter needs, and fail on shapes they do not know."""
        return self._client._query

    async def _control(self, subtype: str, **request: object) -> Any:
        return await self._query._send_control_request({"subtype": subtype, **request}, CONTROL_SECONDS)

    async def _report_costs(self) -> None:
        if (costs := await self.costs()) and not self.is_stopped:
            self._handler.spent(costs)

    async def _heard_of(self, call_id: str | None) -> None:
        """The SDK hands a callback over at once, ahead of the frames that led up to it."""
        with suppress(TimeoutError):
            async with asyncio.timeout(FRAME_LAG_SECONDS):
                while call_id not in self._open_calls:
                    self._calls_changed.clear()
                    await self._calls_changed.wait()

    async def _send(self, prompt_id: str, content: str | list[Row], flags: Row) -> None:
        async def frames() -> AsyncIterator[Row]:
            message = {"role": "user", "content": content}
            yield {"type": "user", "uuid": prompt_id, "message": message, "parent_tool_use_id": None, **flags}

        with suppress(Exception):  # The write fails only if the process is dead, which the reader reports.
            await self._client.query(frames())

    async def _live(self) -> None:
        scratch = self.launch.host.scratch / self._tag
        client, problem = None, "it exited"
        try:
            client = await self._new_client(scratch)
            await client.connect()
            if self.launch.is_planning:
                await client.set_permission_mode("plan")
            self._connected.set_result(client)
            await self._read()
        except asyncio.CancelledError:
            problem = "it was stopped"
        except Exception as error:
            problem = str(error).partition("\n")[0]
        finally:
            self._ending = True
            for task in filter(None, [self._measuring, self._counting]):
                task.cancel()
            await asyncio.to_thread(reap, self._tag, self.launch.agent.docker.enabled)
            if client:
                with suppress(Exception):
                    await client.disconnect()
            shutil.rmtree(scratch, ignore_errors=True)
        problem = "\n".join([problem, *self._stderr])
        if not self._connected.done():
            kind = TranscriptGone if "No conversation found" in problem else StartFailed
            self._connected.set_exception(kind(problem))
            self._connected.exception()  # Nobody need be waiting any more.
        else:
            self._handler.ended(None if self.is_stopped else problem)

    async def _new_client(self, scratch: Path) -> "ClaudeSDKClient":
        await load_sdk()
        from claude_agent_sdk import ClaudeSDKClient

        from headway.agent.options import build_options

        launch = self.launch
        tags = [*launch.host.tags, *launch.tags, self._tag]
        scratch.mkdir(mode=0o700, parents=True)
        options = build_options(
            launch, self._handler, self._heard_of, self._report_costs, scratch, tags, self._stderr.append
        )
        if launch.agent.docker.enabled:
            options.cli_path = await asyncio.to_thread(container.write_launcher, launch, scratch, tags)
            options.env |= container.environment(launch)
        return ClaudeSDKClient(options)

    async def _measure_shortly(self) -> None:
        """Claude Code is busy with this for some 25 ms, which a quick answer should not wait for."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._is_wanted.wait(), QUICK_ANSWER_SECONDS)
        await self.measure()

    async def _read(self) -> None:
        """If a frame cannot be handed over, the process ends, and its turn with it."""
        async for frame in self._query.receive_messages():
            if frame.get("type") == "result":
                await self._prepare_for_result()
            if not self.is_stopped:
                self._handler.hear(self.launch.session_id, frame)
                self._follow(frame)

    async def _prepare_for_result(self) -> None:
        """Whatever fails here, the result must follow: nothing else would end the turn."""
        try:
            await self._handler.before_result()
            if self._handler.needs_limits(self._tokens):
                await self.measured()
        except Exception:
            log.exception("The end of a turn could not be prepared")

    def _follow(self, frame: Row) -> None:
        match frame:
            case {"type": "command_lifecycle", "state": "started"} | {"type": "system", "subtype": "init"}:
                self._is_between_turns.clear()
            case {"type": "result"}:
                self._is_between_turns.set()
            case {"type": "stream_event", "event": {"type": "message_stop"}} if self._open_calls:
                # The cost is counted now, because a kill may come before the tool ends.
                self._counting = asyncio.create_task(self._report_costs())
        for block in blocks(frame):
            match block:
                case {"type": "tool_use", "id": str(key)}:
                    self._open_calls.add(key)
                    self._calls_changed.set()
                case {"type": "tool_result", "tool_use_id": str(key)}:
                    self._open_calls.discard(key)
        if isinstance(call := decode(frame), Called):
            self._tokens = max(call.tokens, self._tokens) if call.is_closing else call.tokens
            # Before a process's first call, Claude Code can report a window that it will not use.
            if time.monotonic() - self._measured_at > LIMITS_SECONDS:
                self._measured_at = time.monotonic()
                self._is_wanted.clear()
                self._measuring = asyncio.create_task(self._measure_shortly())
