"""One Discord bot, for all the agents that share its token."""

import io
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from typing import Any

import discord

from headway.config.chat import Output
from headway.config.secrets import Secrets
from headway.config.settings import Agent
from headway.connectors.chat import ChatConnector, Finding
from headway.connectors.discord import incoming, rendering
from headway.connectors.discord.api import classified_failures
from headway.connectors.discord.bot import Bot
from headway.connectors.discord.rendering import DiscordPiece
from headway.connectors.discord.settings import Discord
from headway.connectors.markup.pieces import label
from headway.gateway.connector import Incoming, Reception, Refused
from headway.replies.reply import Reply
from headway.store.records import Address, Attachment

log = logging.getLogger(__name__)

UNKNOWN_CHANNEL = 10003
HAS_A_THREAD = 160004
THREAD_NAME_LIMIT = 80
CLOCK_SKEW_SECONDS = 60
NONCE_LIMIT = 25


class DiscordConnector(ChatConnector[DiscordPiece, Discord]):
    platform = "discord"
    edit_interval = 1.2  # A channel allows five messages or edits in five seconds.

    def __init__(self, agents: list[Agent], settings: list[Discord], secrets: Secrets) -> None:
        super().__init__(agents, settings, secrets)
        self.bot = Bot(settings, self._token)
        self.bot.on_link = self._on_link
        self._session_began: float | None = None
        self._reception: Reception | None = None

    @property
    def bot_id(self) -> str:
        return str(self.bot.user.id) if self.bot.user else ""

    async def start(self, reception: Reception) -> None:
        if not self.agents:
            await self._log_in_to_post()
            return
        self._reception, self.bot.receive = reception, partial(reception.receive, self)
        await self.bot.open()
        await self.bot.register_commands()
        for problem in self.bot.channel_problems():
            log.warning("%s", problem)

    async def check(self) -> AsyncIterator[Finding]:
        if not self.agents:
            await self._log_in_to_post()
            yield Finding("ok", "Discord", f"the token works, for {self.bot_name}")
            return
        await self.bot.open()
        yield Finding("ok", "Discord", f"the token and the Message Content intent work, for {self.bot_name}")
        for problem in (problems := self.bot.channel_problems()):
            yield Finding("problem", "Discord", problem)
        if not problems:
            yield Finding("ok", "Discord", "the bot has its permissions in every listed channel")

    async def stop(self) -> None:
        await self.bot.shut()

    def render(self, reply: Reply, address: Address) -> list[DiscordPiece]:
        return rendering.render(reply, address.agent)

    async def post(self, address: Address, piece: DiscordPiece, key: str) -> str:
        message = await self._send(address, piece.arguments, key)
        if not (address.reply_token or piece.is_shown_by(message)):  # Discord returned the draft instead.
            await self.edit(address, str(message.id), piece, key)
        return str(message.id)

    async def edit(self, address: Address, reference: str, piece: DiscordPiece, key: str) -> None:
        arguments: dict[str, Any] = {"view": None, **piece.arguments()}  # Or the old buttons would stay.
        with classified_failures():
            await self._channel(address).get_partial_message(int(reference)).edit(**arguments)

    async def upload(self, address: Address, name: str, content: bytes, key: str) -> None:
        await self._send(address, lambda: {"file": discord.File(io.BytesIO(content), name)}, key)

    async def find(self, address: Address, piece: DiscordPiece, key: str, since: float) -> str | None:
        """Discord forgets a nonce after a few minutes, and its history has none. So this goes by content."""
        matches = filter(piece.is_shown_by, await self._own_messages(address, since - CLOCK_SKEW_SECONDS))
        return next((str(message.id) for message in matches), None)

    async def was_uploaded(self, address: Address, name: str, since: float) -> bool:
        return bool(await self._uploads(address, name, since))

    async def delete_upload(self, address: Address, name: str, since: float) -> None:
        for message in await self._uploads(address, name, since):
            await self.delete(address, str(message.id))

    async def delete(self, address: Address, reference: str) -> None:
        with classified_failures():
            await self._channel(address).get_partial_message(int(reference)).delete()

    async def open_thread(self, address: Address, reference: str, title: str) -> Address:
        """A thread has the id of the message that it hangs under."""
        name = label(title.strip() or address.agent, THREAD_NAME_LIMIT)
        with classified_failures():
            try:
                await self.bot.http.start_thread_with_message(
                    address.channel, reference, name=name, auto_archive_duration=1440
                )
            except discord.HTTPException as error:
                if error.code != HAS_A_THREAD:
                    raise
        return address.public().changed(thread=reference)

    async def acknowledge(self, address: Address, message_id: str, output: Output) -> None:
        await super().acknowledge(address, message_id, output)
        if output.typing_indicator:
            with classified_failures():
                await self._where_written(address, message_id).typing()

    async def react(self, address: Address, message_id: str, emoji: str) -> None:
        with classified_failures():
            message = self._where_written(address, message_id).get_partial_message(int(message_id))
            await message.add_reaction(emoji)

    def link_to_thread(self, address: Address) -> str | None:
        guild = getattr(self.bot.get_channel(int(address.channel)), "guild", None)
        return f"https://discord.com/channels/{guild.id}/{address.thread}" if guild else None

    def link_to(self, incoming: Incoming) -> str:
        place = f"{incoming.guild or '@me'}/{incoming.thread or incoming.channel}"
        return f"https://discord.com/channels/{place}/{incoming.id}"

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        with classified_failures():
            content = await self.bot.http.get_from_cdn(attachment.url or "")  # This sends no token.
        if len(content) > limit:
            raise Refused(f"the limit is {limit / 2**20:g} MiB a file")
        return content

    async def history(self, address: Address, before: str | None, after: float, limit: int) -> list[Incoming]:
        messages = []
        with classified_failures():
            async for each in self._channel(address).history(
                limit=limit, before=discord.Object(before) if before else None
            ):
                if each.created_at.timestamp() <= after:
                    break
                if str(each.id) != address.thread:  # In a forum, the root is in its thread.
                    messages.append(each)
        return self._heard(messages[::-1])

    async def root(self, address: Address) -> Incoming | None:
        assert address.thread
        with classified_failures(), suppress(discord.NotFound):  # A thread need not hang under a message.
            message = await self._where_written(address, address.thread).fetch_message(int(address.thread))
            return incoming.from_message(message, int(self.bot_id))
        return None

    async def missed(self, since: float, known: list[Address]) -> list[Incoming]:
        keys = {int(key) for each in known for key in (each.channel, each.thread) if key}
        keys |= {int(each) for each in self.channels if each.isdecimal()}
        keys |= {
            thread.id for guild in self.bot.guilds for thread in guild.threads if thread.parent_id in keys
        }
        return await self._written_since(since, keys)

    async def missed_in(self, place: Address, since: float) -> list[Incoming]:
        return await self._written_since(since, {int(key) for key in (place.channel, place.thread) if key})

    async def _written_since(self, since: float, keys: set[int]) -> list[Incoming]:
        messages: list[discord.Message] = []
        for key in sorted(keys):
            try:
                with classified_failures():
                    channel = self.bot.get_channel(key) or await self.bot.fetch_channel(key)
                    if isinstance(channel, discord.abc.Messageable):
                        messages += [each async for each in channel.history(limit=None, after=_moment(since))]
            except Refused as error:
                log.warning("Cannot catch up on Discord channel %s: %s", key, error)
        return self._heard(sorted(messages, key=lambda each: each.id))

    async def _log_in_to_post(self) -> None:
        await self.bot.log_in()
        self._on_link(is_up=True, is_fresh=True)

    async def _send(
        self, address: Address, arguments: Callable[[], dict[str, Any]], key: str
    ) -> discord.Message:
        nonce = sha256(key.encode()).hexdigest()[:NONCE_LIMIT]
        if address.reply_token:
            with suppress(Refused), classified_failures():  # The token lasts 15 minutes.
                webhook = await self.bot.follow_up(address.reply_token)
                sent: discord.Message = await webhook.send(
                    **arguments(), ephemeral=address.private, wait=True
                )
                return sent
        with classified_failures():
            try:
                return await self._channel(address).send(**arguments(), nonce=nonce)
            except discord.NotFound as error:
                if error.code != UNKNOWN_CHANNEL or address.thread is None:
                    raise
            # The thread is yet to be opened.
            parent = await self.bot.get_partial_messageable(int(address.channel)).fetch_message(
                int(address.thread)
            )
            asked = incoming.from_message(parent, int(self.bot_id))
            await self.open_thread(address, address.thread, asked.text if asked else "")
            return await self._channel(address).send(**arguments(), nonce=nonce)

    async def _own_messages(self, address: Address, since: float) -> list[discord.Message]:
        """The newest first."""
        with classified_failures(), suppress(discord.NotFound):
            found = self._channel(address).history(limit=200, after=_moment(since), oldest_first=False)
            return [message async for message in found if str(message.author.id) == self.bot_id]
        return []

    async def _uploads(self, address: Address, name: str, since: float) -> list[discord.Message]:
        messages = await self._own_messages(address, since)
        return [each for each in messages if name in map(incoming.original_name, each.attachments)]

    def _heard(self, messages: list[discord.Message]) -> list[Incoming]:
        return [heard for each in messages if (heard := incoming.from_message(each, int(self.bot_id)))]

    def _channel(self, address: Address) -> discord.PartialMessageable:
        """The channel with its guild. Without that, the messages read from it would look like DMs."""
        guild = getattr(self.bot.get_channel(int(address.channel)), "guild", None)
        return self.bot.get_partial_messageable(
            int(address.thread or address.channel), guild_id=guild and guild.id
        )

    def _where_written(self, address: Address, message_id: str) -> discord.PartialMessageable:
        """A thread's first message is in the channel above it, except in a forum."""
        is_forum = isinstance(self.bot.get_channel(int(address.channel)), discord.ForumChannel)
        is_above = address.thread == message_id and not is_forum
        return self._channel(address.changed(thread=None) if is_above else address)

    def _on_link(self, is_up: bool, is_fresh: bool) -> None:
        if is_fresh:
            self._session_began, self.bot_name = time.time(), self.bot.user.name if self.bot.user else None
        self.connected_since = self._session_began if is_up else None
        if is_fresh and self._reception:
            self._reception.reconnected(self)


def _moment(at: float) -> datetime:
    return datetime.fromtimestamp(at, UTC)


CONNECTOR = DiscordConnector
