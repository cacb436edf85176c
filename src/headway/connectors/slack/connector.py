"""One Slack app, for all the agents that share its tokens."""

import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, contextmanager

from headway.config.secrets import Secrets
from headway.config.settings import Agent
from headway.connectors.chat import ChatConnector, Finding
from headway.connectors.slack import checks, incoming, mrkdwn
from headway.connectors.slack.api import Api, Json, new_session
from headway.connectors.slack.mrkdwn import Piece
from headway.connectors.slack.settings import Slack
from headway.connectors.slack.socket import Socket
from headway.conversation.connector import (
    NOT_HEARD,
    ConnectError,
    Incoming,
    PlatformError,
    Receipt,
    Reception,
    Refused,
)
from headway.conversation.reply import Reply
from headway.store.records import Address, Attachment

log = logging.getLogger(__name__)

CLOCK_SKEW_SECONDS = 60
EMOJI_NAMES = {"👀": "eyes", "👍": "+1", "✅": "white_check_mark", "⏳": "hourglass_flowing_sand"}


class SlackConnector(ChatConnector[Piece, Slack]):
    platform = "slack"
    edit_interval = 1.5  # Slack allows the whole app about 50 edits a minute.

    def __init__(self, agents: list[Agent], settings: list[Slack], secrets: Secrets) -> None:
        super().__init__(agents, settings, secrets)
        app_token = secrets.require(settings[0].app_token_env) if agents else ""
        session = new_session()
        self.api, self._app_api = Api(self._token, session), Api(app_token, session)
        self._socket = Socket(self._app_api, self._take, self._linked, self._lost)
        self._user = ""
        self._site = "https://slack.com/"
        self._names: dict[str, str] = {}

    @property
    def bot_id(self) -> str:
        return self._user

<<<<<<< HEAD
    async def log_in(self) -> None:
        with _blaming(self._bot_variable, "the Bot User OAuth Token (xoxb-…), under OAuth & Permissions"):
            identity = await self.api.read("auth.test")
        self._user, self.bot_name = identity["user_id"], identity.get("user")
        self._site = identity.get("url") or self._site

    async def check_app_token(self) -> None:
        """Without opening a link, which would take events away from a running gateway."""
        with self._blaming_app_token():
            await self._app_api.read("apps.connections.open")

=======
>>>>>>> live
    async def start(self, reception: Reception) -> None:
        self._reception = reception
        await self._log_in()
        if self.agents:
            with self._blaming_app_token():
                await self._socket.open()
        else:
            self.connected_since = time.time()

    async def check(self) -> AsyncIterator[Finding]:
        await self._log_in()
        if self.agents:
            with self._blaming_app_token():  # It asks for an address, and opens no link to it.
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

    def render(self, reply: Reply, address: Address) -> list[Piece]:
        return mrkdwn.render(reply, address.agent)

    async def post(self, address: Address, piece: Piece, key: str) -> str:
        options = {"thread_ts": address.thread, "unfurl_links": False, "unfurl_media": False}
        return str((await self.api.write("chat.postMessage", **_body(address, piece, key), **options))["ts"])

    async def edit(self, address: Address, reference: str, piece: Piece, key: str) -> None:
        await self.api.write("chat.update", **_body(address, piece, key), ts=reference)

    async def upload(self, address: Address, name: str, content: bytes, key: str) -> None:
        await self.api.upload(address.channel, address.thread, name, content)

    async def find(self, address: Address, piece: Piece, key: str, since: float) -> str | None:
        for message in await self._own_messages(address, since):
            if message.get("metadata", {}).get("event_payload", {}).get("key") == key:
                return str(message["ts"])
        return None

    async def was_uploaded(self, address: Address, name: str, since: float) -> bool:
        recent = (each for each in await self._own_messages(address, since) if float(each["ts"]) >= since - 1)
        return any(file.get("name") == name for message in recent for file in message.get("files", []))

    async def delete(self, address: Address, reference: str) -> None:
        await self.api.write("chat.delete", channel=address.channel, ts=reference)

    async def open_thread(self, address: Address, reference: str, title: str) -> Address:
        return address.public().changed(thread=reference)

    async def react(self, address: Address, message_id: str, emoji: str) -> None:
        name = emoji.strip(":") if emoji.isascii() else EMOJI_NAMES.get(emoji, "eyes")
        await self.api.write("reactions.add", channel=address.channel, timestamp=message_id, name=name)

    def link_to(self, incoming: Incoming) -> str:
        link = f"{self._site.rstrip('/')}/archives/{incoming.channel}/p{incoming.id.replace('.', '')}"
        return link + f"?thread_ts={incoming.thread}&cid={incoming.channel}" * bool(incoming.thread)

    def known_name(self, user: str) -> str | None:
        return self._names.get(user)

    async def fetch_name(self, user: str) -> str:
        if user not in self._names:
            try:
                found = (await self.api.read("users.info", user=user))["user"]
            except Refused:
                found = {}
            except PlatformError:
                return user
            profile = found.get("profile", {})
            names = (profile.get("display_name"), found.get("real_name"), found.get("name"), user)
            self._names[user] = next(filter(None, names))
        return self._names[user]

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        return await self.api.download(attachment.url or "", limit)

    async def history(self, address: Address, before: str, limit: int) -> list[Incoming]:
        if address.thread in (None, before):
            page = await self.api.read(
                "conversations.history", channel=address.channel, latest=before, limit=limit
            )
            messages = page["messages"][:limit][::-1]
        else:
            thread = self.api.messages(address.channel, address.thread, latest=before)
            messages = deque([each async for each in thread], maxlen=limit)
        return [each for each in self._heard(list(messages), address.channel) if each.sent_at < float(before)]

    async def missed(self, since: float, known: list[Address]) -> list[Incoming]:
        channels = dict.fromkeys([*self.channels, *(each.channel for each in known)])
        threads = {(each.channel, each.thread) for each in known if each.thread}
        found: dict[tuple[str, str], Incoming] = {}

        async def read(channel: str, thread: str | None) -> None:
            try:
                messages = [each async for each in self.api.messages(channel, thread, oldest=f"{since:.6f}")]
            except Refused as error:
                log.warning("Cannot catch up on Slack channel %s: %s", channel, error)
                return
            threads.update((channel, each["ts"]) for each in messages if each.get("reply_count"))
            found.update({(channel, each.id): each for each in self._heard(messages, channel)})

        for channel in channels:
            await read(channel, None)
        for channel, thread in sorted(threads):
            await read(channel, thread)
        return sorted((each for each in found.values() if each.sent_at > since), key=lambda each: each.id)

    async def _log_in(self) -> None:
        expected = "the Bot User OAuth Token (xoxb-…), under OAuth & Permissions"
        with _blaming(self.settings[0].bot_token_env, expected):
            identity = await self.api.read("auth.test")
        self._user, self.bot_name = identity["user_id"], identity.get("user")

    def _heard(self, messages: list[Json], channel: str) -> list[Incoming]:
        return [
            heard
            for each in messages
            if (heard := incoming.from_message(each, channel, self._user, self._names))
        ]

    async def _own_messages(self, address: Address, since: float) -> list[Json]:
        messages = self.api.messages(
            address.channel, address.thread, oldest=f"{since - CLOCK_SKEW_SECONDS:.6f}"
        )
        return [each async for each in messages if each.get("user") == self._user]

    async def _take(self, envelope: Json) -> Json | None:
        if (heard := incoming.from_envelope(envelope, self._user, self._names)) is None:
            return {}
        receipt = await self._reception.receive(self, heard)
        if receipt is Receipt.IGNORED and envelope["type"] == "slash_commands":
            return {"payload": {"text": NOT_HEARD}}
        return None if receipt is Receipt.NOT_STORED else {}

    def _linked(self) -> None:
        self.connected_since = self.connected_since or time.time()
        self._reception.reconnected(self)

    def _lost(self) -> None:
        self.connected_since = None

    def _blaming_app_token(self) -> AbstractContextManager[None]:
        return _blaming(self.settings[0].app_token_env, "an app-level token (xapp-…) with connections:write")


def _body(address: Address, piece: Piece, key: str) -> Json:
    """Slack has no idempotency key, so ours goes in the metadata, where `find` can read it back."""
    metadata = {"event_type": "headway_reply", "event_payload": {"key": key}}
    return {"channel": address.channel, "parse": "none", "metadata": metadata, **piece}


@contextmanager
def _blaming(variable: str, expected: str) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        raise ConnectError(f"Slack refused {variable}: {error}. It must hold {expected}.") from None
    except PlatformError as error:
        raise ConnectError(f"Cannot connect to Slack: {error}.") from None


CONNECTOR = SlackConnector
