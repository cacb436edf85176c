"""What Slack sends, as `Incoming`. Whether it is from a DM is for `Places` to say."""

import re
from collections.abc import Mapping

from headway.connectors.slack.content import all_text, is_shared, pasted_tables
from headway.gateway.connector import Incoming
from headway.store.records import Attachment, Quote
from headway.types import Json

HEARD_SUBTYPES = (None, "file_share", "thread_broadcast", "bot_message")
WRAPPED = re.compile(r"<((?:[@#!]|\w+:)[^<>|]+)(?:\|([^<>]*))?>")


def from_envelope(envelope: Json, bot: str, names: Mapping[str, str]) -> Incoming | None:
    payload = envelope.get("payload") or {}
    match envelope.get("type"), payload:
        case "events_api", {"event": {"type": "message" | "app_mention", "channel": str(channel)} as event}:
            return None if "edited" in event else from_message(event, channel, bot, names)
        case "events_api", {"event": {"type": "agent_session_stopped", "user": str(user)} as event}:
            key, thread = f"stop-{event['event_ts']}", event.get("thread_ts")
            return Incoming(key, event["channel"], user, "!stop", thread, is_typed=False, is_click=True)
        case "slash_commands", {"channel_id": str(channel), "user_id": str(user)}:
            text = _unwrap(payload.get("text", ""), names).strip().removeprefix("!") or "help"
            key = payload.get("trigger_id") or envelope["envelope_id"]
            return Incoming(
                key, channel, user, f"!{text}", is_typed=False, reply_token=payload.get("response_url")
            )
        case "interactive", {"actions": [{"value": str(value)} as action], "channel": {"id": str(channel)}}:
            tag, _, command = value.partition(" ")
            is_ephemeral = payload.get("container", {}).get("is_ephemeral")
            return Incoming(
                id=f"click-{action.get('action_ts') or envelope['envelope_id']}",
                channel=channel,
                author=payload["user"]["id"],
                text=command,
                thread=payload.get("message", {}).get("thread_ts"),
                reply_token=payload.get("response_url") if is_ephemeral else None,
                is_typed=False,
                is_click=True,
                agent_tag=tag,
            )
    return None


def from_message(message: Json, channel: str, bot: str, names: Mapping[str, str]) -> Incoming | None:
    author = message.get("user") or message.get("bot_id")
    if message.get("subtype") not in HEARD_SUBTYPES or author is None:
        return None
    is_bot = bool(message.get("bot_id")) or author == bot
    written = all_text(message) if is_bot else message.get("text") or ""
    text, mentions = re.subn(rf"<@{bot}(\|[^>]*)?>:? ?", "", written)
    thread = message.get("thread_ts")
    shared = filter(is_shared, message.get("attachments", []))
    tables = [] if is_bot else pasted_tables(message)
    return Incoming(
        id=message["ts"],
        channel=channel,
        author=author,
        author_name=message.get("username") or message.get("bot_profile", {}).get("name") if is_bot else None,
        text="\n\n".join(filter(None, [_unwrap(text, names), *tables])),
        thread=None if thread == message["ts"] else thread,
        sent_at=float(message["ts"]),
        is_bot=is_bot,
        mentions_bot=mentions > 0,
        is_for_someone_else=text.lstrip().startswith(("<@", "<!subteam^")),
        has_our_reaction=any(bot in each["users"] for each in message.get("reactions", [])),
        has_replies=bool(message.get("reply_count")),
        attachments=list(map(attachment, message.get("files", []))),
        quotes=[] if is_bot else [_shared(each, names) for each in shared],
    )


def _shared(share: Json, names: Mapping[str, str]) -> Quote:
    content = {name: share.get(name) for name in ("text", "message_blocks", "blocks", "attachments")}
    return Quote(
        relation="forwarded",
        speaker=share.get("author_name") or share.get("author_subname") or "someone",
        text=_unwrap(all_text(content), names),
        attachments=list(map(attachment, share.get("files", []))),
    )


def attachment(file: Json) -> Attachment:
    """A file from Slack Connect, or one that is still being processed, has only its id."""
    return Attachment(
        name=file.get("name") or "file",
        media_type=file.get("mimetype") or "application/octet-stream",
        size=file.get("size"),
        url=file.get("url_private_download") or file.get("url_private"),
        platform_id=file.get("id"),
    )


def _unwrap(text: str, names: Mapping[str, str]) -> str:
    def readable(match: re.Match[str]) -> str:
        target, label = match.groups()
        match target[0]:
            case "@" | "#":
                return target[0] + (label or names.get(target[1:], target[1:]))
            case "!":
                return label or f"@{target[1:]}"
        # Slack links what looks like an address, `setup.py` included. People get back what they typed.
        was_typed = label and target in (label, f"http://{label}", f"mailto:{label}")
        return label if was_typed else f"{label} ({target})" if label else target

    return WRAPPED.sub(readable, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
