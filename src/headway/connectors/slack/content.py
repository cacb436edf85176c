"""The text that a message has outside its `text`, spread over blocks and attachments."""

from collections.abc import Iterator
from typing import Any

from headway.types import Json

# In the order in which Slack shows them.
PARTS = (
    *(
        "pretext",
        "author_name",
        "title",
        "title_link",
        "text",
        "value",
        "url",
        "alt_text",
        "fields",
        "elements",
    ),
    *("rows", "accessory", "message_blocks", "message", "blocks", "attachments", "actions", "footer"),
)


def all_text(message: Json) -> str:
    """All its text, in mrkdwn. `text` often repeats the blocks, as their stand-in for notifications."""
    text = message.get("text") or ""
    others = [each for each in _texts({**message, "text": ""}) if each.strip()]
    return "\n".join(others if text in others else [text, *others]).strip()


def pasted_tables(message: Json) -> list[str]:
    """In Markdown. Slack puts them beside a person's text, among the blocks or in an attachment."""
    own = (each for each in message.get("attachments") or [] if not is_shared(each))
    blocks = (block for part in (message, *own) for block in part.get("blocks") or [])
    tables = (
        [list(map(_cell, row)) for row in each.get("rows") or []]
        for each in blocks
        if each.get("type") == "table"
    )
    return [
        "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * max(map(len, rows)), *rows[1:]))
        for rows in tables
        if rows
    ]


def is_shared(attachment: Json) -> bool:
    """Whether it is a forwarded message, or one whose link was pasted."""
    return bool(attachment.get("is_share") or attachment.get("is_msg_unfurl"))


def _cell(cell: Json | None) -> str:
    text = " ".join(_texts(cell)) or str((cell or {}).get("value", ""))  # A number may have no text.
    return " ".join(text.splitlines()).replace("|", "\\|")


def _texts(part: Any) -> Iterator[str]:
    match part:
        case str():
            yield part
        case list():
            for each in part:
                yield from _texts(each)
        case {
            "type": "rich_text_section" | "rich_text_quote" | "rich_text_preformatted",
            "elements": elements,
        }:
            yield "".join(map(_inline, elements))
        case {"type": "table", "rows": rows}:
            yield from (" | ".join(map(_cell, row)) for row in rows)
        case dict():
            # A button's value is for its app, and a field's is for the reader.
            found = [
                text
                for name in PARTS
                if name != "value" or "type" not in part
                for text in _texts(part.get(name))
            ]
            yield from found or _texts(part.get("fallback"))


def _inline(element: Json) -> str:
    match element:
        case {"type": "link", "url": url}:
            return f"{element['text']} ({url})" if element.get("text") not in (None, url) else str(url)
        case {"user_id": user}:
            return f"<@{user}>"
        case {"type": "emoji", "name": name}:
            return f":{name}:"
    return str(element.get("text", ""))
