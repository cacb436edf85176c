"""What Discord sends, as `Incoming`."""

import re
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Any

import discord

from headway.gateway.connector import Incoming
from headway.store.records import Attachment, Quote

HEARD_TYPES = (
    discord.MessageType.default,
    discord.MessageType.reply,
    discord.MessageType.chat_input_command,  # Another bot's answer to a command.
    discord.MessageType.context_menu_command,
)


def from_message(message: discord.Message, bot: int) -> Incoming | None:
    if message.type not in HEARD_TYPES:
        return None
    # Typing a bot's name offers its own role as well, and people pick either.
    roles = [f"&{role.id}" for role in message.role_mentions if role.tags and role.tags.bot_id == bot]
    written = _all_text(message) if message.author.bot else message.content
    text, mentions = re.subn(rf"<@({'|'.join([f'!?{bot}', *roles])})>:? ?", "", written)
    target = message.reference and message.reference.resolved
    replied_to = (
        target if isinstance(target, discord.Message) and message.type is discord.MessageType.reply else None
    )
    answers_a_colleague = replied_to and not replied_to.author.bot and replied_to.author != message.author
    return Incoming(
        id=str(message.id),
        author=str(message.author.id),
        author_name=message.author.display_name,
        text=_with_names(text, message),
        sent_at=message.created_at.timestamp(),
        is_bot=message.author.bot,
        mentions_bot=mentions > 0 or any(user.id == bot for user in message.mentions),
        is_for_someone_else=text.lstrip().startswith("<@") or bool(answers_a_colleague),
        has_our_reaction=any(each.me for each in message.reactions),
        has_replies=message.flags.has_thread,
        attachments=_attachments(message),
        quotes=[*(_replied_to(replied_to) if replied_to else []), *_forwarded(message)],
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


def original_name(file: discord.Attachment) -> str:
    """Where Discord has changed the name, `title` has the original, usually without its extension."""
    extension = PurePath(file.filename).suffix
    return file.title.removesuffix(extension) + extension if file.title else file.filename


def _replied_to(message: discord.Message) -> list[Quote]:
    quote = Quote(
        relation="replied to",
        speaker=message.author.display_name,
        text=_with_names(_all_text(message), message),
        at=message.created_at.timestamp(),
        platform_id=str(message.id),
        is_bot=message.author.bot,
        has_replies=message.flags.has_thread,
        attachments=_attachments(message),
    )
    return [quote, *_forwarded(message)]


def _forwarded(message: discord.Message) -> list[Quote]:
    """Discord does not say who wrote them."""
    return [
        Quote(relation="forwarded", speaker="someone", text=_all_text(each), attachments=_attachments(each))
        for each in message.message_snapshots
    ]


def _all_text(message: discord.Message | discord.MessageSnapshot) -> str:
    parts: list[str | None] = [message.content]
    for embed in message.embeds:
        fields = (f"{each.name}: {each.value}" for each in embed.fields)
        parts += [embed.author.name, embed.title, embed.url, embed.description, *fields, embed.footer.text]
    components = getattr(message, "components", [])  # discord.py sets it only if Discord sent the key.
    return "\n".join(filter(None, [*parts, *_component_texts(components)]))


def _component_texts(components: Iterable[object]) -> Iterator[str]:
    for each in components:
        if isinstance(each, discord.TextDisplay):
            yield each.content
        yield from _component_texts(getattr(each, "children", []))


def _with_names(text: str, message: discord.Message) -> str:
    for user in message.mentions:
        text = text.replace(f"<@{user.id}>", f"@{user.display_name}")
    return text


def _attachments(message: discord.Message | discord.MessageSnapshot) -> list[Attachment]:
    return [
        Attachment(
            name=original_name(each),
            media_type=each.content_type or "application/octet-stream",
            size=each.size,
            url=each.url,
        )
        for each in message.attachments
    ]


def _place(channel: object, key: int | None, guild: int | None) -> dict[str, Any]:
    """A thread counts as its parent channel, whose settings it inherits."""
    parent = channel.parent_id if isinstance(channel, discord.Thread) else None
    return {
        "channel": str(parent or key),
        "thread": str(key) if parent else None,
        "guild": str(guild) if guild else None,
        "is_direct": guild is None,
        "is_in_private_thread": isinstance(channel, discord.Thread) and channel.is_private(),
    }
