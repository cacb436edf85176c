"""The tools that Headway gives the agent."""

import asyncio
import re
import secrets
import time
import uuid
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from headway.agent.launch import Tool
from headway.commands.tools import memory_tools
from headway.config.secrets import Secrets
from headway.context import Row
from headway.engine import prompts, remembering, turn_files
from headway.engine.live import LiveConversation
from headway.errors import HeadwayError
from headway.memory.pins import CHANNEL, CONVERSATION, WHOSE
from headway.project.folder import timestamp, to_text
from headway.project.project import Project
from headway.project.state.state_file import NO_STATE
from headway.replies import words
from headway.replies.reply import Button, File, Reply, say_lines
from headway.store import files, schedules
from headway.store.records import InboxMessage, LookBack, MessageKind, Quoted, Trigger
from headway.store.run_records import ScheduleState
from headway.types import Json

REPLIES_A_CALL = 50
THREAD_SECONDS = 60  # The gateway also downloads their files.
MAX_FILE_BYTES = 10 << 20
TEXT = {"type": "string"}
LONGEST_SECONDS = 30 * 86400
PROPOSE_PIN = (
    "Propose that a lasting decision be pinned, so that later sessions are told it. A person must accept it."
)
WAKE_UP = (
    "Have this conversation wake you later, to check on something or go on with it. It is stored, so it "
    "outlives restarts, and it costs a turn. End your turn after setting it."
)


class WakeUp(BaseModel):
    prompt: str = Field(min_length=1, max_length=4000, description="What you are told then.")
    delay_seconds: float = Field(gt=0, le=LONGEST_SECONDS)
    repeat: bool = Field(
        default=False, description="Wake again after each such delay, until it is cancelled."
    )


class Proposal(BaseModel):
    text: str = Field(min_length=1, max_length=1000, description="The rule, in a sentence that stands alone.")
    scope: Literal["conversation", "channel", "project"] = "conversation"


class Cancel(BaseModel):
    id: str = Field(default="", description="Leave it out to list the wake-ups and cancel none.")


def tools_for(live: LiveConversation) -> list[Tool]:
    tools = [
        *memory_tools(partial(remembering.agent_as_caller, live)),
        *_project_tools(live),
        *_wake_up_tools(live),
    ]
    return [*tools, _thread_tool(live)] if live.record.address.platform in live.agent.platforms else tools


def _project_tools(live: LiveConversation) -> list[Tool]:
    async def read_state(_: Row) -> str:
        return _shown(await live.workspace.write(Project.read))

    async def update_state(given: Row) -> str:
        return _shown(await live.workspace.write(lambda project: project.update(given["updates"])))

    async def checkpoint(given: Row) -> str:
        access, label = turn_files.access_of(live, live.origin.message), given.get("label")
        saved = await live.workspace.write(lambda project: project.with_access(access).checkpoint(label))
        return f"Saved checkpoint {saved}."

    async def send_file(given: Row) -> str:
        path, content = await asyncio.to_thread(
            _read_sendable,
            live.workspace.path,
            live.services.host.state_dir,
            live.services.secrets,
            given["path"],
        )
        file = File(name=path.name, key=uuid.uuid4().hex)

        def post() -> None:
            live.work.stage(files.put, file.key, content)
            live.work.post(Reply(markdown=given.get("comment", ""), file=file), live.origin.address)

        await live.steps.call(post)
        return f"{path.name} is on its way."

    async def propose_pin(given: Proposal) -> str:
        place = live.origin.address
        key = f"proposal/{secrets.token_hex(4)}"
        text = live.work.scrub(given.text)
        # At the top of a channel that is not its own, a button speaks to the channel.
        scope = CHANNEL if given.scope == CONVERSATION and place.is_guest_of(live.record.id) else given.scope
        command = f"!pin --accept {key}" if scope == CONVERSATION else f"!pin {scope}: --accept {key}"
        card = say_lines(
            [f"📌 The agent proposes a pin for {WHOSE[scope]}:"],
            [text],
            buttons=[Button(label="Pin it", command=command)],
        )

        def post() -> None:
            live.work.stage(files.put, key, text.encode(errors="replace"))
            live.work.post(card, place)

        await live.steps.call(post)
        return "People can see your proposal. It is not pinned unless one of them accepts it."

    return [
        Tool.checked("propose_pin", PROPOSE_PIN, Proposal, propose_pin),
        Tool("read_state", "Read the project's state: phase, chunks, errors and next step.", {}, read_state),
        Tool(
            "update_state",
            "Merge changes into the project's state. Maps merge and anything else replaces. "
            "Every conversation shares it, its `nextStep` too. Keep your own next step with `note`.",
            {"updates": {"type": "object"}},
            update_state,
            required=("updates",),
        ),
        Tool(
            "checkpoint",
            "Save the project's state and working files, to restore later.",
            {"label": TEXT},
            checkpoint,
        ),
        Tool(
            "send_file",
            f"Send a file from the working directory to this chat. At most {MAX_FILE_BYTES >> 20} MiB.",
            {"path": TEXT, "comment": TEXT},
            send_file,
            required=("path",),
        ),
    ]


def _thread_tool(live: LiveConversation) -> Tool:
    async def read_thread(given: Row) -> str:
        """The request goes to the gateway through the outbox, and the answer comes back as a file."""
        origin, before, key = live.origin, given.get("before") or None, f"look-back/{uuid.uuid4().hex}"
        if origin.address.thread is None:
            raise HeadwayError("This turn is not in a thread.")
        if before and not re.fullmatch(r"\d{1,20}(\.\d{1,6})?", before):
            raise HeadwayError("`before` must be the id of a message in this thread.")
        wanted = LookBack(limit=REPLIES_A_CALL, before=before, after=live.record.reset_at, with_root=True)
        await live.steps.call(
            lambda: live.work.post(Reply(), origin.address, key, urgent=True, look_back=wanted)
        )
        try:
            answer = await asyncio.wait_for(
                live.steps.until(lambda: live.work.query(files.get, key)), THREAD_SECONDS
            )
        except TimeoutError:
            raise HeadwayError(
                "Headway's gateway did not answer, so the thread cannot be read now."
            ) from None
        blocks = await prompts.quoting(live, origin.message, Quoted.model_validate_json(answer))
        return str(blocks[0]["text"]) if blocks else "There is nothing more to read in this thread."

    return Tool(
        "read_thread",
        "Read the chat thread that you are answering in: its first message and people's latest replies, with "
        "their files. For older replies, give the id of the oldest one that you have as `before`.",
        {"before": TEXT},
        read_thread,
    )


def _wake_up_tools(live: LiveConversation) -> list[Tool]:
    """The scheduler fires what they store."""

    async def wake_up(given: WakeUp) -> str:
        limits, asker = live.agent.wake_ups, live.origin.message
        earlier = asker.trigger or Trigger(kind="wake-up", has_person=True)
        if given.delay_seconds < limits.min_seconds:
            raise HeadwayError(f"The shortest delay is {limits.min_seconds} seconds.")
        if earlier.in_a_row >= limits.max_in_a_row:
            raise HeadwayError(
                f"You have woken {limits.max_in_a_row} times with no word from a person, which is the limit."
            )
        if len(await live.work.query(schedules.wake_ups, live.record.id)) >= limits.max_pending:
            raise HeadwayError(
                f"This conversation may have {limits.max_pending} wake-ups waiting. Cancel one first."
            )
        key, due_at = f"wake-{secrets.token_hex(4)}", time.time() + given.delay_seconds
        message = InboxMessage(
            key=key,
            conversation=live.record.id,
            kind=MessageKind.PROMPT,
            address=asker.address.public(),
            text=live.work.scrub(given.prompt),
            author=asker.author,
            author_name=asker.author_name,
            timing="later",
            is_click=True,  # Nobody typed it.
            trigger=Trigger(kind="wake-up", has_person=earlier.has_person, in_a_row=earlier.in_a_row + 1),
        )
        every = given.delay_seconds if given.repeat else None
        await live.work.query(
            schedules.put, ScheduleState(id=key, due_at=due_at, wake_up=message, every=every)
        )
        return f"{key} is stored, for {timestamp(due_at)}."

    async def cancel(given: Cancel) -> str:
        waiting = {each.id: each for each in await live.work.query(schedules.wake_ups, live.record.id)}
        if given.id in waiting:
            await live.work.query(schedules.remove, given.id)
            return f"{given.id} is cancelled."
        lines = [
            f"{each.id}, at {timestamp(each.due_at)}: {words.one_line(each.wake_up.text, 200)}"
            for each in waiting.values()
            if each.wake_up
        ]
        return "\n".join([f"Nothing was cancelled. Wake-ups waiting: {len(lines)}.", *lines])

    return [
        Tool.checked("wake_up", WAKE_UP, WakeUp, wake_up),
        Tool.checked(
            "cancel_wake_up", "Cancel one of this conversation's wake-ups, or list them.", Cancel, cancel
        ),
    ]


def _shown(state: Json | None) -> str:
    """Without the `session` block: the model is not told how full its context is."""
    return NO_STATE if state is None else to_text({key: state[key] for key in state if key != "session"})


def _read_sendable(folder: Path, state_dir: Path, hidden: Secrets, name: str) -> tuple[Path, bytes]:
    try:
        path = (folder / name).resolve(strict=True)
        if not path.is_relative_to(folder) or path.is_relative_to(state_dir):
            raise HeadwayError("Only a file inside the working directory can be sent.")
        if not path.is_file() or not 0 < path.stat().st_size <= MAX_FILE_BYTES:
            raise HeadwayError(f"Only a file of 1 byte to {MAX_FILE_BYTES >> 20} MiB can be sent.")
        content = path.read_bytes()
    except (OSError, ValueError, RuntimeError) as error:
        raise HeadwayError(f"Cannot read {name}: {error}") from error
    if hidden.scrub(text := content.decode("latin-1")) != text:
        raise HeadwayError("That file holds one of Headway's own secrets, so it cannot be sent.")
    return path, content
