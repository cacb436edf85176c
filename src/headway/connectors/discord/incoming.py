"""What Discord sends, as `Incoming`."""

import re
from typing import Any

import discord

from headway.conversation.connector import Incoming
from headway.store.records import Attachment

HEARD_TYPES = (discord.MessageType.default, discord.MessageType.reply)


def from_message(message: discord.Message, bot: int) -> Incoming | None:
    if message.author.bot or message.type not in HEARD_TYPES:
        return None
    # Typing a bot's name offers its own role as well, and people pick either.
    roles = [f"&{role.id}" for role in message.role_mentions if role.tags and role.tags.bot_id == bot]
    text, mentions = re.subn(rf"<@({'|'.join([f'!?{bot}', *roles])})>:? ?", "", message.content)
    is_for_someone_else = text.lstrip().startswith("<@")
    for user in message.mentions:
        text = text.replace(f"<@{user.id}>", f"@{user.display_name}")
    return Incoming(
        id=str(message.id),
        author=str(message.author.id),
        author_name=message.author.display_name,
        text=text,
        sent_at=message.created_at.timestamp(),
        mentions_bot=mentions > 0 or any(user.id == bot for user in message.mentions),
        is_for_someone_else=is_for_someone_else,
        has_our_reaction=any(each.me for each in message.reactions),
        attachments=[
            Attachment(
                name=each.filename,
                media_type=each.content_type or "application/octet-stream",
                size=each.size,
                url=each.url,
            )
            for each in message.attachments
        ],
        **_place(message.channel, message.channel.id, message.guild.id if message.guild else None),
    )


def from_interaction(interaction: discord.Interaction, text: str, **more: Any) -> Incoming:
    return Incoming(
        id=str(interaction.id),
        author=str(interaction.user.id),
        author_name=interaction.user.display_name,
        text=text,
        is_typed=False,
        **_place(interaction.channel, interaction.channel_id, interaction.guild_id),
        **more,
    )


def _place(channel: object, key: int | None, guild: int | None) -> dict[str, Any]:
    """A thread counts as its parent channel, whose settings it inherits."""
    parent = channel.parent_id if isinstance(channel, discord.Thread) else None
    return {
        "channel": str(parent or key),
        "thread": str(key) if parent else None,
        "guild": str(guild) if guild else None,
        "is_direct": guild is None,
    }
