"""What Slack refuses. The arguments of each method are those of Slack's own SDK."""

import inspect

from slack_sdk import WebClient

HISTORY = {"C": "channels:history", "D": "im:history", "G": "mpim:history"}
SCOPE_OF = {
    "agents.sessions.setStatus": "chat:write",
    "apps.connections.open": None,
    "assistant.threads.setStatus": "chat:write",
    "auth.test": None,
    "chat.delete": "chat:write",
    "chat.postMessage": "chat:write",
    "chat.update": "chat:write",
    "conversations.history": HISTORY,
    "conversations.info": {"C": "channels:read", "D": "im:read", "G": "mpim:read"},
    "conversations.replies": HISTORY,
    "files.completeUploadExternal": "files:write",
    "files.delete": "files:write",
    "files.getUploadURLExternal": "files:write",
    "files.info": "files:read",
    "reactions.add": "reactions:write",
    "users.info": "users:read",
}


class Refused(Exception):
    """Becomes HTTP 200 with ok=false, which is how Slack reports most errors."""

    def __init__(self, code, **details):
        self.body = {"ok": False, "error": code, **details}


def check_call(method, given, scopes):
    if method not in SCOPE_OF:
        raise Refused("unknown_method")
    signature = inspect.signature(getattr(WebClient, method.replace(".", "_")))
    known = {
        name: each.default is each.empty
        for name, each in signature.parameters.items()
        if each.kind is each.KEYWORD_ONLY and name != "app_token"  # That one travels as a header.
    }
    if given.keys() - known.keys() or any(
        is_needed and name not in given for name, is_needed in known.items()
    ):
        raise Refused("invalid_arguments")
    needed = SCOPE_OF[method]
    if (needed := needed[given["channel"][0]] if isinstance(needed, dict) else needed) not in (None, *scopes):
        raise Refused("missing_scope", needed=needed)


def check_message(given, is_edit=False):
    text, blocks = given.get("text", ""), given.get("blocks", [])
    if not (text or blocks):
        raise Refused("no_text")
    if len(text.encode()) > 4000 if is_edit else units(text) > 40_000:
        raise Refused("msg_too_long")
    if (
        len(blocks) > 50
        or [each["type"] for each in blocks].count("table") > 1
        or not all(map(_is_valid, blocks))
    ):
        raise Refused("invalid_blocks")
    if sum(map(units, texts_in(blocks))) > 13_200:
        raise Refused("msg_blocks_too_long")


def units(text):
    return len(text.encode("utf-16-le")) // 2


def texts_in(part):
    if isinstance(part, dict):
        own = [part["text"]] if isinstance(part.get("text"), str) else []
        return own + texts_in(list(part.values()))
    return [text for each in part for text in texts_in(each)] if isinstance(part, list) else []


def _is_valid(block):
    match block:
        case {"type": "section", "text": {"type": "mrkdwn", "text": text}}:
            return 0 < units(text) <= 3000
        case {"type": "header", "text": {"type": "plain_text", "text": text}}:
            return 0 < units(text) <= 150
        case {"type": "context", "elements": elements}:
            return 0 < len(elements) <= 10
        case {"type": "actions", "elements": buttons}:
            return 0 < len({each["action_id"] for each in buttons}) == len(buttons) <= 25 and all(
                0 < units(each["text"]["text"]) <= 75 and len(each["value"]) <= 2000 for each in buttons
            )
        case {"type": "table", "rows": rows}:
            return (
                len(rows) <= 100
                and all(len(row) <= 20 for row in rows)
                and all(texts_in(cell) and all(texts_in(cell)) for row in rows for cell in row)
                and sum(map(units, texts_in(rows))) <= 10_000
            )
    return False
