"""A reply as Discord messages."""

import re
from dataclasses import dataclass, replace
from typing import Any

import discord

from headway.connectors.markup.blocks import Run
from headway.connectors.markup.layout import lay_out, lines_of
from headway.connectors.markup.pieces import (
    UNSEEN,
    escape_around_addresses,
    label,
    pack,
    size,
    without_fences,
    wrap,
)
from headway.context.usage import Level
from headway.replies.reply import Button, Mention, Reply
from headway.replies.words import short_tag

LIMIT = 2000
FIELD_LIMIT = 1024
EMBED_LIMIT = 6000
TITLE_LIMIT = 256
FOOTER_LIMIT = 2048
MAX_FIELDS = 25
LABEL_LIMIT = 80
COLOURS = {Level.OK: 0x2E9E5B, Level.FILLING: 0x3B82F6, Level.WARNING: 0xE8A317, Level.CRITICAL: 0xD93636}
MARKUP = re.compile(r"[\\*`]|~(?=~)|\|(?=\|)|(?<![^\W_])_|_(?![^\W_])|(?<=\])\(|<(?=[@#:/]|[at]:)|^[>#-]")
# Only a `Mention` may notify. Others are broken as well, except in an address, so that none even looks live.
MENTION = re.compile(r"@(?=everyone|here)|(?<=<)@")


class Markdown:
    quote = "> "
    names_languages = True

    def run(self, run: Run) -> str:
        if run.user:
            return f"<@{run.user}>"
        if run.at is not None:
            return f"<t:{int(run.at)}:f>"
        if run.link == run.text:
            text = _address(run.text, is_styled=run.bold or run.italic or run.strike)
        elif run.code and "`" not in run.text:
            text = f"`{_without_mentions(run.text)}`"
        else:
            text = escape_around_addresses(run.text, _escaped, _address)
        if run.link and run.link != run.text:
            text = f"[{text}](<{run.link}>)"
        return wrap(text, run, bold="**", italic="*", strike="~~")

    def code(self, text: str) -> str:
        return without_fences(text)

    def size(self, text: str) -> int:
        return size(text)


def _escaped(text: str) -> str:
    return _without_mentions(MARKUP.sub(r"\\\g<0>", text))


def _without_mentions(text: str) -> str:
    return MENTION.sub(f"@{UNSEEN}", text)


def _address(address: str, is_styled: bool = False) -> str:
    """Angle brackets keep its characters from pairing up with the markup around it."""
    return f"<{address}>" if is_styled or "*" in address or "~~" in address else address


@dataclass(frozen=True)
class DiscordPiece:
    content: str = ""
    embed: discord.Embed | None = None
    buttons: tuple[tuple[str, Button], ...] = ()  # Each with its `custom_id`.
    notifies: tuple[str, ...] = ()

    def arguments(self) -> dict[str, Any]:
        given: dict[str, Any] = {
            "content": self.content or None,
            "embeds": [self.embed] if self.embed else [],
        }
        if self.notifies:
            people = [discord.Object(user) for user in self.notifies]
            given["allowed_mentions"] = discord.AllowedMentions(users=people)
        if self.buttons:
            given["view"] = view = discord.ui.View(timeout=None)
            for key, button in self.buttons:
                style = discord.ButtonStyle.danger if button.danger else discord.ButtonStyle.secondary
                view.add_item(
                    discord.ui.Button(label=label(button.label, LABEL_LIMIT), custom_id=key, style=style)
                )
            view.stop()  # A click is read from its id, so discord.py need not keep the view.
        return given

    def is_shown_by(self, message: discord.Message) -> bool:
        fields = [(field.name, field.value) for embed in message.embeds for field in embed.fields]
        wanted = [(field.name, field.value) for field in self.embed.fields] if self.embed else []
        return message.content.strip() == self.content.strip() and fields == wanted


def render(reply: Reply, agent: str) -> list[DiscordPiece]:
    if embed := _embed(reply):
        pieces = [DiscordPiece(embed=embed)]
    else:
        spans = (span for section in reply.sections for line in section.lines for span in line)
        people = [span.user for span in spans if isinstance(span, Mention) and span.user.isdecimal()]
        pieces = [
            DiscordPiece(text, notifies=tuple(user for user in people if f"<@{user}>" in text))
            for text in pack(lay_out(reply), Markdown(), LIMIT) or ([] if reply.file else ["…"])
        ]
    if reply.buttons:
        buttons = tuple((f"{short_tag(agent)} {each.command}", each) for each in reply.buttons)
        pieces[-1] = replace(pieces[-1], buttons=buttons)
    return pieces


def _embed(reply: Reply) -> discord.Embed | None:
    """For a reply made of titled sections, such as a status, if it fits in one."""
    if not reply.title or reply.code or reply.markdown or not all(each.title for each in reply.sections):
        return None
    fields = [
        (section.title, text)
        for section in reply.sections
        for text in pack(lines_of(section.lines), Markdown(), FIELD_LIMIT)
    ]
    title = f"{reply.icon or ''} {reply.title}".strip()
    titles, footer = [title, *(name or "" for name, _ in fields)], reply.footer or ""
    if (
        size("".join([*titles, *(text for _, text in fields), footer])) > EMBED_LIMIT
        or max(map(size, titles)) > TITLE_LIMIT
        or size(footer) > FOOTER_LIMIT
        or len(fields) > MAX_FIELDS
    ):
        return None
    embed = discord.Embed(title=title, colour=COLOURS[reply.level] if reply.level else None)
    for name, text in fields:
        embed.add_field(name=name, value=text, inline=False)
    return embed.set_footer(text=reply.footer) if reply.footer else embed
