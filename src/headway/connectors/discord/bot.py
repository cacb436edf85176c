"""One bot's connection to Discord: logging in, and hearing messages, slash commands and clicks."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

import discord
from discord import app_commands

from headway.connectors.discord import api, incoming
from headway.connectors.discord.settings import Discord
from headway.connectors.discord.slash import slash_commands
from headway.gateway.connector import NOT_HEARD, ConnectError, Incoming, PlatformError, Receipt
from headway.tasks import Tasks

log = logging.getLogger(__name__)

READY_SECONDS = 60
GUILD_SECONDS = 10  # A guild that takes longer is having an outage.
NOT_STORED = "Headway could not store that. Try again later."


class Bot(discord.Client):
    receive: Callable[[Incoming], Awaitable[Receipt]]
    on_link: Callable[[bool, bool], None]  # Whether it is up, and whether events may have been missed.

    def __init__(self, settings: list[Discord], token: str) -> None:
        api.use_configured_addresses()
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
        presence = settings[0].presence
        kind, doing = discord.ActivityType[presence.activity_type], presence.activity_message
        super().__init__(
            intents=discord.Intents(guilds=True, messages=True, message_content=True),
            allowed_mentions=discord.AllowedMentions.none(),
            activity=discord.Activity(type=kind, name=doing) if doing else None,
            guild_ready_timeout=0.05,  # By default it idles for 2 s. `on_ready` waits only for what is due.
            max_messages=None,
        )
        self.settings = settings
        self._token = token
        self._tree = app_commands.CommandTree(self)
        self._deferring: dict[str, asyncio.Event] = {}
        self._tasks = Tasks()
        self._has_guilds = asyncio.Event()
        self._is_open = False

    async def log_in(self) -> None:
        try:
            with api.classified_failures():
                await self.login(self._token)
        except discord.LoginFailure:
            raise ConnectError(
                f"Discord refused {self.settings[0].bot_token_env}. It must hold the bot's token, "
                "from the Developer Portal, under your application → Bot → Reset Token."
            ) from None
        except PlatformError as error:
            raise ConnectError(f"Cannot connect to Discord: {error}.") from None

    async def open(self) -> None:
        await self.log_in()
        link, ready = self._tasks.start(self._stay_linked()), self._tasks.start(self._has_guilds.wait())
        await asyncio.wait([link, ready], timeout=READY_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if not ready.done():
            raise ConnectError(link.result() if link.done() else "Discord's gateway did not answer.")
        self._is_open = True

    async def shut(self) -> None:
        await self._tasks.finish(0)
        await self.close()

    async def register_commands(self) -> None:
        registration = self.settings[0].command_registration
        listed = [guild.id for each in self.settings for guild in each.guilds]
        guilds = [registration.guild_id] if registration.guild_id else listed
        places = (
            [discord.Object(key) for key in dict.fromkeys(guilds)]
            if registration.scope == "guild"
            else [None]
        )
        for place in places:
            for command in slash_commands(self._slash):
                self._tree.add_command(command, guild=place)
            try:
                with api.classified_failures():
                    await self._tree.sync(guild=place)
            except PlatformError as error:
                log.warning(
                    "No slash commands. Invite the bot with the applications.commands scope. %s", error
                )

    def channel_problems(self) -> list[str]:
        problems = []
        for key in (each.id for chat in self.settings for each in chat.listed_channels):
            channel = self.get_channel(int(key)) if key.isdecimal() else None
            if not isinstance(channel, discord.abc.GuildChannel | discord.Thread):
                problems.append(
                    f"The bot cannot see Discord channel {key}. Check the id, and invite the bot."
                )
                continue
            granted = channel.permissions_for(channel.guild.me)
            if missing := [title for name, title in api.PERMISSIONS.items() if not getattr(granted, name)]:
                problems.append(
                    f"In #{channel.name} the bot lacks {', '.join(missing)}: see {api.WHERE_TO_GRANT}."
                )
        return problems

    async def follow_up(self, token: str) -> discord.Webhook:
        """Rebuilt from the token alone, so that it works after a restart."""
        if deferring := self._deferring.get(token):
            await deferring.wait()
        assert self.application_id
        return discord.Webhook.from_state(
            {"id": self.application_id, "type": 3, "token": token}, self._connection
        )

    async def on_connect(self) -> None:
        self.on_link(False, True)  # New messages come from now on, ahead of `on_ready`.

    async def on_ready(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(GUILD_SECONDS):
                while any(guild.unavailable for guild in self.guilds):
                    await asyncio.sleep(0.02)
        self.on_link(True, False)
        self._has_guilds.set()

    async def on_resumed(self) -> None:
        self.on_link(True, False)

    async def on_disconnect(self) -> None:
        self.on_link(False, False)

    async def on_message(self, message: discord.Message) -> None:
        if self.user and (heard := incoming.from_message(message, self.user.id)):
            await self.receive(heard)

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        if interaction.type is discord.InteractionType.component and interaction.data:
            tag, _, command = str(interaction.data.get("custom_id")).partition(" ")
            heard = incoming.from_interaction(interaction, command, agent_tag=tag, is_click=True)
            await self._answer(interaction, heard)

    async def _slash(self, interaction: discord.Interaction, text: str, private: bool) -> None:
        token = interaction.token
        self._deferring[token] = asyncio.Event()
        try:
            heard = incoming.from_interaction(interaction, text, reply_token=token, private=private)
            await self._answer(interaction, heard)
        finally:
            self._deferring.pop(token).set()

    async def _answer(self, interaction: discord.Interaction, heard: Incoming) -> None:
        refusal = {Receipt.IGNORED: NOT_HEARD, Receipt.NOT_STORED: NOT_STORED}.get(await self.receive(heard))
        with suppress(PlatformError), api.classified_failures():  # The reply then goes to the channel.
            if refusal:
                await interaction.response.send_message(refusal, ephemeral=True)
            else:
                await interaction.response.defer(ephemeral=heard.private)

    async def _stay_linked(self) -> str:
        """discord.py reconnects by itself, with back-off. This returns why it gave up."""
        try:
            await self.connect()
            reason = "Discord closed the connection."
        except discord.PrivilegedIntentsRequired:
            reason = api.NO_INTENT
        except Exception as error:
            reason = f"The connection to Discord failed: {error!r}. Check {self.settings[0].bot_token_env}."
        if self._is_open:
            log.error("%s Then restart Headway.", reason)
        self.on_link(False, False)
        return reason
