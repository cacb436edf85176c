"""All the text of a message that an app wrote, which may be spread over blocks and attachments."""

from collections.abc import Iterator
from typing import Any

from headway.connectors.slack.api import Json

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
    """Still in mrkdwn. `text` often repeats the blocks, as their stand-in for notifications."""
    text = message.get("text") or ""
    others = [each for each in _texts({**message, "text": ""}) if each.strip()]
    return "\n".join(others if text in others else [text, *others]).strip()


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
            yield from (" | ".join(" ".join(_texts(cell)) for cell in row) for row in rows)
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
