"""What Discord refuses as an invalid form body. It counts text in characters."""

import re

EDITABLE = {"content", "embeds", "flags", "allowed_mentions", "sticker_ids", "components", "attachments"}
POSTABLE = EDITABLE | {"poll", "message_reference", "nonce", "enforce_nonce", "tts"}
MAX_FILE_BYTES = 10 << 20


def is_valid(method, path, body):
    match [method, *path]:
        case ["POST", "channels", _, "messages"] | ["POST", "webhooks", *_]:
            return body.keys() <= POSTABLE and is_message(body)
        case ["PATCH", "channels", _, "messages", _]:
            return body.keys() - {"tts"} <= EDITABLE and is_message(body)
        case ["POST", "channels", _, "messages", _, "threads"]:
            return 0 < len(body["name"]) <= 100 and body["auto_archive_duration"] in (60, 1440, 4320, 10080)
        case ["PUT", "applications", *_, "commands"]:
            named = [*body, *(option for command in body for option in command.get("options", []))]
            return len(body) <= 100 and all(
                re.fullmatch(r"[a-z0-9_-]{1,32}", each["name"]) and 0 < len(each["description"]) <= 100
                for each in named
            )
    return True


def is_message(body):
    embeds, rows = body.get("embeds") or [], body.get("components") or []
    fields = [each for embed in embeds for each in embed.get("fields", [])]
    buttons = [each for row in rows for each in row["components"]]
    in_embeds = [
        *((embed.get("title", ""), 256) for embed in embeds),
        *((embed.get("footer", {}).get("text", ""), 2048) for embed in embeds),
        *((each["name"], 256) for each in fields),
        *((each["value"], 1024) for each in fields),
    ]
    limited = [
        *in_embeds,
        (body.get("content") or "", 2000),
        (body.get("nonce") or "", 25),
        (embeds, 10),
        (fields, 25),
        (rows, 5),
        *((row["components"], 5) for row in rows),
        *((each["custom_id"], 100) for each in buttons),
        *((each["label"], 80) for each in buttons),
    ]
    return (
        bool((body.get("content") or "").strip() or embeds or rows or body.get("attachments"))
        and all(len(part) <= limit for part, limit in limited)
        and sum(len(text) for text, _ in in_embeds) <= 6000
        and len({each["custom_id"] for each in buttons}) == len(buttons)
        and all(each.get("size", 0) <= MAX_FILE_BYTES for each in body.get("attachments") or [])
    )
