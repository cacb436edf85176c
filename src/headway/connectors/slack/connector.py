"""One Slack app, for all the agents that share its tokens."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, aclosing, contextmanager, suppress
from dataclasses import replace

from headway.config.secrets import Secrets
from headway.config.settings import Agent
from headway.connectors.chat import ChatConnector, Finding
from headway.connectors.slack import checks, incoming, rendering
from headway.connectors.slack.api import Api, ApiRefused, new_session
from headway.connectors.slack.people import People
from headway.connectors.slack.places import LOOK_UP_SECONDS, Places
from headway.connectors.slack.rendering import SlackPiece
from headway.connectors.slack.settings import Slack
from headway.connectors.slack.socket import Socket
from headway.gateway.connector import (
    NOT_HEARD,
    ConnectError,
    Incoming,
    PlatformError,
    Receipt,
    Reception,
    Refused,
    TryLater,
    Unclear,
)
from headway.replies.reply import Reply
from headway.replies.words import short_tag
from headway.store.records import Address, Attachment
from headway.types import Json

log = logging.getLogger(__name__)

CLOCK_SKEW_SECONDS = 60
FILE_WAITS = (0, 0.5, 1, 2, 4)  # For a file that Slack is still processing.
SESSION_STATUS_SECONDS = 1800  # It lasts for an hour.
OLD_STATUS_SECONDS = 5  # For each busy thread. A post clears it, and the app has some 50 calls a minute.
NOT_JOINED = ("not_in_channel", "channel_not_found")
BAD_BLOCKS = (
    "invalid_blocks",
    "invalid_blocks_format",
    "invalid_attachments",
    "msg_blocks_too_long",
    "msg_too_long",
)
EMOJI_NAMES = {"👀": "eyes", "👍": "+1", "✅": "white_check_mark", "⏳": "hourglass_flowing_sand"}


class SlackConnector(ChatConnector[SlackPiece, Slack]):
    platform = "slack"
    has_status_line = True
    edit_interval = 1.5  # Slack allows the whole app about 50 edits a minute.

    def __init__(self, agents: list[Agent], settings: list[Slack], secrets: Secrets) -> None:
        super().__init__(agents, settings, secrets)
        app_token = secrets.require(settings[0].app_token_env) if agents else ""
        session = new_session()
        self.api, self._app_api = Api(self._token, session), Api(app_token, session)
        self._socket = Socket(self._app_api, self._take, self._linked, self._lost)
        self._places = Places(self.api, self.channels)
        self._people = People(self.api)
        self._recent: deque[tuple[str, str]] = deque(maxlen=200)  # The latest `message` events.
        self._is_agent: bool | None = None  # Known once a status has been set.
        self._at_work: dict[tuple[str, str | None], str] = {}  # By thread, the agent whose status it shows.
        self._user = ""
        self._site = "https://slack.com/"

    @property
    def bot_id(self) -> str:
        return self._user

    async def start(self, reception: Reception) -> None:
        self._reception = reception
        await self._log_in()
        if self.agents:
            with self._naming_bad_app_token():
                await self._socket.open()
        else:
            self.connected_since = time.time()

    async def check(self) -> AsyncIterator[Finding]:
        await self._log_in()
        if self.agents:
            with self._naming_bad_app_token():  # It asks for an address, and opens no link to it.
                await self._app_api.read("apps.connections.open")
        works = "both tokens work" if self.agents else "the token works"
        yield Finding("ok", "Slack", f"{works}, for {self.bot_name}")
        for finding in checks.scopes(self.api.scopes, listens=bool(self.agents)):
            yield finding
        for channel in self.channels:
            yield await checks.membership(self.api, channel, self.bot_name)

    async def stop(self) -> None:
        await self._socket.close()
        await self.api.session.close()

    def render(self, reply: Reply, address: Address) -> list[SlackPiece]:
        return rendering.render(reply, address.agent)

    async def post(self, address: Address, piece: SlackPiece, key: str) -> str:
        options = {"thread_ts": address.thread, "unfurl_links": False, "unfurl_media": False}
        try:
            return str((await self._send("chat.postMessage", address, piece, key, **options))["ts"])
        except ApiRefused as error:
            if not (address.reply_token and error.code in NOT_JOINED):
                raise
        hint = f"The bot is not here, so it can only answer slash commands. Type: /invite @{self.bot_name}"
        footer = {"type": "context", "elements": [{"type": "plain_text", "text": hint}]}
        blocks = [*(piece.blocks or [rendering.section(piece.text)]), footer]
        await self.api.respond(
            address.reply_token, {"response_type": "ephemeral", "text": piece.text, "blocks": blocks}
        )
        return ""

    async def edit(self, address: Address, reference: str, piece: SlackPiece, key: str) -> None:
        await self._send("chat.update", address, piece, key, ts=reference)

    async def upload(self, address: Address, name: str, content: bytes, key: str) -> None:
        await self.api.upload(address.channel, address.thread, name, content)

    async def find(self, address: Address, piece: SlackPiece, key: str, since: float) -> str | None:
        for message in await self._own_messages(address, since):
            if message.get("metadata", {}).get("event_payload", {}).get("key") == key:
                return str(message["ts"])
        return None

    async def was_uploaded(self, address: Address, name: str, since: float) -> bool:
        return bool(await self._uploads(address, name, since))

    async def delete_upload(self, address: Address, name: str, since: float) -> None:
        for message in await self._uploads(address, name, since):
            for file in message["files"]:
                await self.api.write("files.delete", file=file["id"])
            with suppress(Refused):  # It may have gone with its file.
                await self.delete(address, message["ts"])

    async def show_working(self, address: Address, is_working: bool) -> float:
        if not is_working:
            self._at_work.pop((address.channel, address.thread), None)
        await self._set_status(address.channel, address.thread, is_working)
        if is_working:
            self._at_work[address.channel, address.thread] = address.agent
        return SESSION_STATUS_SECONDS if self._is_agent else OLD_STATUS_SECONDS * len(self._at_work)

    async def _set_status(self, channel: str, thread: str | None, is_working: bool) -> None:
        place = {"channel_id": channel, "thread_ts": thread}
        if self._is_agent is not False:
            try:
                status = "processing" if is_working else "active"
                await self.api.write("agents.sessions.setStatus", **place, status=status)
                self._is_agent = True
                return
            except Refused:
                if self._is_agent:
                    raise
        # Only an app that is declared an agent has that method. Its deprecated predecessor takes any text.
        await self.api.write(
            "assistant.threads.setStatus", **place, status="is working…" if is_working else ""
        )
        self._is_agent = False

    async def delete(self, address: Address, reference: str) -> None:
        await self.api.write("chat.delete", channel=address.channel, ts=reference)

    async def open_thread(self, address: Address, reference: str, title: str) -> Address:
        return address.public().changed(thread=reference)

    async def react(self, address: Address, message_id: str, emoji: str) -> None:
        name = emoji.strip(":") if emoji.isascii() else EMOJI_NAMES.get(emoji, "eyes")
        await self.api.write("reactions.add", channel=address.channel, timestamp=message_id, name=name)

    def link_to_thread(self, address: Address) -> str:
        return self.link_to(Incoming(str(address.thread), address.channel, "", "", address.thread))

    def link_to(self, incoming: Incoming) -> str:
        link = f"{self._site.rstrip('/')}/archives/{incoming.channel}/p{incoming.id.replace('.', '')}"
        return link + (f"?thread_ts={incoming.thread}&cid={incoming.channel}" if incoming.thread else "")

    def known_name(self, user: str) -> str | None:
        return self._people.names.get(user)

    async def fetch_name(self, user: str) -> str:
        try:
            return await self._people.name_of(user)
        except PlatformError:
            return user

    async def describe(self, attachment: Attachment) -> Attachment:
        for wait in FILE_WAITS:
            if attachment.url or not attachment.platform_id:
                break
            await asyncio.sleep(wait)
            attachment = incoming.attachment(
                (await self.api.read("files.info", file=attachment.platform_id))["file"]
            )
        if not attachment.url:
            raise Refused("Slack gave no address for it")
        return attachment

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        return await self.api.download(attachment.url or "", limit)

    async def history(self, address: Address, before: str | None, after: float, limit: int) -> list[Incoming]:
        bounds = {"oldest": f"{after:.6f}"} if after else {}
        found = self.api.messages(
            address.channel, address.thread, **bounds, **({"latest": before} if before else {})
        )
        messages: deque[Json] = deque(maxlen=limit)
        async with aclosing(found):
            async for each in found:
                if not address.thread:  # A channel's come newest first.
                    messages.appendleft(each)
                    if len(messages) == limit:
                        break
                elif each["ts"] != address.thread:
                    messages.append(each)
        return await self._heard(list(messages), address.channel)

    async def root(self, address: Address) -> Incoming | None:
        page = await self.api.read(
            "conversations.replies", channel=address.channel, ts=address.thread, limit=1
        )
        return next(iter(await self._heard(page["messages"][:1], address.channel)), None)

    async def missed(self, since: float, known: list[Address]) -> list[Incoming]:
        return await self._written_since(since, [*self.channels, *(each.channel for each in known)], known)

    async def missed_in(self, place: Address, since: float) -> list[Incoming]:
        return await self._written_since(since, [place.channel], [place])

    async def _written_since(self, since: float, channels: list[str], known: list[Address]) -> list[Incoming]:
        threads = {(each.channel, each.thread) for each in known if each.thread}
        found: dict[tuple[str, str], Incoming] = {}

        async def read(channel: str, thread: str | None) -> None:
            try:
                messages = [each async for each in self.api.messages(channel, thread, oldest=f"{since:.6f}")]
            except Refused as error:
                log.warning("Cannot catch up on Slack channel %s: %s", channel, error)
                return
            threads.update((channel, each["ts"]) for each in messages if each.get("reply_count"))
            found.update({(channel, each.id): each for each in await self._heard(messages, channel)})

        for channel in dict.fromkeys(channels):
            await read(channel, None)
        for channel, thread in sorted(threads):
            await read(channel, thread)
        return sorted((each for each in found.values() if each.sent_at > since), key=lambda each: each.id)

    async def _log_in(self) -> None:
        expected = "the Bot User OAuth Token (xoxb-…), under OAuth & Permissions"
        with _naming_bad_token(self.settings[0].bot_token_env, expected):
            self._people.identity = identity = await self.api.read("auth.test")
        self._user, self.bot_name = identity["user_id"], identity.get("user")
        self._site = identity.get("url") or self._site

    async def _send(self, method: str, address: Address, piece: SlackPiece, key: str, **more: object) -> Json:
        """Slack has no idempotency key, so ours goes in the metadata, where `find` can read it back."""
        metadata = {"event_type": "headway_reply", "event_payload": {"key": key}}
        body = {"channel": address.channel, "text": piece.text, "parse": "none", "metadata": metadata, **more}
        if piece.rich_blocks:
            try:
                return await self.api.write(method, **body, blocks=piece.rich_blocks)
            except ApiRefused as error:
                if error.code not in BAD_BLOCKS:
                    raise
                log.info("Slack refused a heading or a table (%s), so it is sent as text.", error)
        # The blocks are always given, because an edit without them would keep the old ones.
        return await self.api.write(method, **body, blocks=piece.blocks)

    async def _heard(self, messages: list[Json], channel: str) -> list[Incoming]:
        return [
            await self._placed(heard, each.get("user_team"))
            for each in messages
            if (heard := incoming.from_message(each, channel, self._user, self._people.names))
        ]

    async def _placed(self, heard: Incoming, user_team: str | None) -> Incoming:
        """With what the message does not say: whether it is a DM, and whether its author is an outsider."""
        heard = replace(heard, is_direct=await self._places.is_direct(heard.channel))
        who = (self.platform, heard.author, heard.is_direct)
        if heard.is_bot or not any(each.admits(*who) and not each.names(*who) for each in self.agents):
            return heard
        return replace(heard, is_outsider=await self._people.is_outsider(heard.author, user_team))

    async def _uploads(self, address: Address, name: str, since: float) -> list[Json]:
        recent = (each for each in await self._own_messages(address, since) if float(each["ts"]) >= since - 1)
        return [each for each in recent if any(file.get("name") == name for file in each.get("files", []))]

    async def _own_messages(self, address: Address, since: float) -> list[Json]:
        messages = self.api.messages(
            address.channel, address.thread, oldest=f"{since - CLOCK_SKEW_SECONDS:.6f}"
        )
        return [each async for each in messages if each.get("user") == self._user]

    async def _whole(self, mention: Json) -> Json:
        """A mention also comes as a `message`, in either order, and only that is sure to have its files."""
        channel, sent = mention["channel"], mention["ts"]
        if (channel, sent) not in self._recent:
            bounds = {"oldest": sent, "latest": sent, "inclusive": "true"}
            with suppress(Refused, TimeoutError):
                async with asyncio.timeout(LOOK_UP_SECONDS):
                    with suppress(TryLater, Unclear):
                        async for each in self.api.messages(channel, mention.get("thread_ts"), **bounds):
                            if each["ts"] == sent:
                                return mention | {
                                    key: each[key] for key in each.keys() & {"files", "attachments"}
                                }
                    await asyncio.sleep(LOOK_UP_SECONDS)  # So that the `message` event is stored first.
        return mention

    async def _take(self, envelope: Json) -> Json | None:
        payload = envelope.get("payload") or {}
        match event := payload.get("event") or {}:
            case {"type": "message", "channel": str(channel), "ts": str(sent), "channel_type": str(kind)}:
                self._recent.append((channel, sent))
                self._places.learn(channel, kind)
            case {"type": "app_mention", "channel": str(), "ts": str()} if "files" not in event:
                payload["event"] = await self._whole(event)
        if (heard := incoming.from_envelope(envelope, self._user, self._people.names)) is None:
            return {}
        try:
            heard = await self._placed(heard, event.get("user_team"))
        except PlatformError as error:
            log.warning("A message is read later, since Slack did not say who wrote it: %s", error)
            self._reception.reconnected(self)  # The gateway then reads the missed messages.
            return None
        owners = [
            each
            for each, own in zip(self.agents, self.settings, strict=True)
            if own.slash_command == payload.get("command")
        ]
        if len(owners) == 1:
            heard = replace(heard, agent_tag=short_tag(owners[0].name))
        if event.get("type") == "agent_session_stopped":
            heard = await self._for_agent_at_work(heard)
        receipt = await self._reception.receive(self, heard)
        if receipt is Receipt.IGNORED and envelope["type"] == "slash_commands":
            return {"payload": {"text": NOT_HEARD}}
        return None if receipt is Receipt.NOT_STORED else {}

    async def _for_agent_at_work(self, stop: Incoming) -> Incoming:
        """Slack shows its stop button until the status changes, so one that was left on is turned off."""
        if agent := self._at_work.get((stop.channel, stop.thread)):
            return replace(stop, agent_tag=short_tag(agent))
        with suppress(PlatformError, TimeoutError):
            await asyncio.wait_for(self._set_status(stop.channel, stop.thread, False), LOOK_UP_SECONDS)
        return stop

    def _linked(self) -> None:
        self.connected_since = self.connected_since or time.time()
        self._reception.reconnected(self)

    def _lost(self) -> None:
        self.connected_since = None

    def _naming_bad_app_token(self) -> AbstractContextManager[None]:
        return _naming_bad_token(
            self.settings[0].app_token_env, "an app-level token (xapp-…) with connections:write"
        )


@contextmanager
def _naming_bad_token(variable: str, expected: str) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        raise ConnectError(f"Slack refused {variable}: {error}. It must hold {expected}.") from None
    except PlatformError as error:
        raise ConnectError(f"Cannot connect to Slack: {error}.") from None


CONNECTOR = SlackConnector
