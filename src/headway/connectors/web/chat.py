"""The page's chat routes: sending a message, reading the history, and fetching a file."""

import re
import time
import uuid
from collections.abc import Awaitable, Callable

from aiohttp import web
from sqlalchemy import Connection

from headway.config.chat import Attachments
from headway.connectors.web.rendering import render, render_message
from headway.connectors.web.sources import WEB_CONVERSATION, Sources
from headway.gateway.connector import Incoming, Receipt
from headway.history.sql import storable
from headway.replies.words import short_tag
from headway.store import conversations, files, inbox, outbox, threads
from headway.store.records import UNATTENDED, Address, Attachment, Status, conversation_id, reply_from
from headway.types import Json

HISTORY = 200
RULES = Attachments()
MAX_REQUEST_BYTES = int(RULES.max_file_size_mb * RULES.max_files_per_message + 1) << 20


def conversation_at(address: Address) -> str:
    """What the page writes to a run is a thread under that run. The thread's name is the run's platform."""
    return conversation_id(address.agent, address.thread or address.platform, address.channel)


class ChatRoutes:
    def __init__(
        self,
        sources: Sources,
        drafts: dict[str, Json],
        receive: Callable[[str, Incoming], Awaitable[Receipt]],
        answer: Callable[[Json], web.Response],
    ) -> None:
        self._sources = sources
        self._store = sources.store
        self._drafts = drafts
        self._receive = receive
        self._answer = answer

    async def history(self, request: web.Request) -> web.Response:
        conversation = conversation_at(await self._address(request))
        stored, is_cut = await self._sources.read(_history, conversation)
        turns = await self._sources.turns(await self._sources.subject(request))
        draft = self._drafts.get(conversation)
        return self._answer({"messages": stored, "draft": draft, "is_cut": is_cut, "turns": turns})

    async def send(self, request: web.Request) -> web.Response:
        """Takes JSON, or a form with files. Sending the same `id` again runs nothing twice."""
        conversation = conversation_at(address := await self._address(request))
        try:
            given = (
                await request.json() if request.content_type == "application/json" else await request.post()
            )
            text, key = given.get("text", ""), given.get("id") or uuid.uuid4().hex
            begun_at = time.time() - float(str(given["age"])) if "age" in given else None
        except web.HTTPRequestEntityTooLarge:
            limit = f"{RULES.max_files_per_message} files of {RULES.max_file_size_mb:g} MiB each"
            raise web.HTTPRequestEntityTooLarge(
                MAX_REQUEST_BYTES, text=f"A message can have {limit}."
            ) from None
        except (ValueError, AttributeError, TypeError):
            text = key = None
        if not (isinstance(text, str) and isinstance(key, str) and re.fullmatch(r"[\w-]{1,64}", key)):
            raise web.HTTPBadRequest(text='Send {"text": "…"}, with an optional "id" of letters and digits.')
        attachments = [await self._keep(each) for each in given.values() if isinstance(each, web.FileField)]
        text = text.replace("\r\n", "\n")  # A form sends line breaks that way.
        tag, is_click = short_tag(address.agent), bool(given.get("click"))
        incoming = Incoming(
            key,
            address.channel,
            "web",
            text,
            address.thread,
            begun_at=begun_at,
            is_click=is_click,
            agent_tag=tag,
            attachments=attachments,
        )
        if address.thread:
            await self._store.run(threads.bind, address, conversation)
        receipt = await self._receive(conversation, incoming)
        if receipt is Receipt.IGNORED:
            raise web.HTTPBadRequest(text="The message is empty.")
        if receipt is Receipt.DUPLICATE and given.get("is_edited"):
            raise web.HTTPConflict(text="An earlier version of it had arrived after all.")
        if receipt is Receipt.NOT_STORED:
            return web.json_response({"error": "The message could not be stored. Send it again."}, status=503)
        return web.json_response({"id": key}, status=202)

    async def file(self, request: web.Request) -> web.Response:
        if (
            content := await self._store.run(files.get, request.query.get("key", "").replace("\0", ""))
        ) is None:
            raise web.HTTPNotFound(text="That file is no longer stored.")
        return web.Response(body=content, headers={"Content-Disposition": "attachment"})

    async def _keep(self, upload: web.FileField) -> Attachment:
        content, key = upload.file.read(), f"upload/{uuid.uuid4().hex}"
        await self._store.run(files.put, key, content)
        return Attachment(name=upload.filename, media_type=upload.content_type, size=len(content), url=key)

    async def _address(self, request: web.Request) -> Address:
        key = storable(request.match_info["id"])
        agent, platform, channel = [*key.split(":", 2), "", ""][:3]
        if agent in self._sources.config.agents:
            if WEB_CONVERSATION.fullmatch(key):
                return Address(agent=agent, platform="web", channel=channel)
            loaded = await self._store.run(conversations.load, key)
            if loaded and platform in UNATTENDED:
                return Address(agent=agent, platform="web", channel=channel, thread=platform)
        raise web.HTTPNotFound(text="A web chat's id is AGENT:web:NAME, with an agent from the config.")


def _history(db: Connection, conversation: str) -> tuple[list[Json], bool]:
    """With whether there were earlier messages. The chat's own copies of those expire."""
    received = inbox.latest(db, conversation, HISTORY)
    said = [render_message(each) for each in received if not each.is_click]
    pressed_at = {each.as_typed: each.received_at for each in reversed(received) if each.is_click}
    open_offers = _open_offers(db, conversation)

    def is_used(command: str, shown_at: float) -> bool:
        if command.startswith(("!confirm ", "!retry ")):
            return " ".join(command.split()[:2]) not in open_offers  # An option may follow the token.
        return pressed_at.get(command, 0) > shown_at

    replies: dict[str, Json] = {}
    for each in reversed(outbox.latest(db, conversation, HISTORY)):
        reply = reply_from(each.reply)
        used = [button.command for button in reply.buttons if is_used(button.command, each.created_at)]
        shown = {"reply": render(reply), "used": used}
        if each.replaces in replies:
            replies[each.replaces] |= shown
        elif not each.replaces and (reply.markdown or not reply.only_closes_draft):
            replies[each.key] = {"key": each.key, "at": each.created_at, **shown}
    latest = sorted([*said, *replies.values()], key=lambda each: each["at"])[-HISTORY:]
    has_expired = not received and (loaded := conversations.load(db, conversation)) and not loaded[0].is_new
    return latest, len(latest) == HISTORY or bool(has_expired)


def _open_offers(db: Connection, conversation: str) -> set[str]:
    """The confirmations and retries that can still be used. They may have been typed, or have expired."""
    loaded, cut = conversations.load(db, conversation), inbox.by_turn(db, conversation, Status.INTERRUPTED)
    waiting = loaded[0].confirmations.values() if loaded else ()
    return {f"!confirm {each.token}" for each in waiting if each.expires_at > time.time()} | {
        f"!retry {short_tag(each.key)}" for turn in cut for each in turn
    }
