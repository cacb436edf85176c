"""Running one of the shared commands as a slash command, where `yes` carries a preview out."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from headway.commands.caller import Caller, Front, Preview, confirm
from headway.errors import HeadwayError
from headway.history.scope import Scope
from headway.memory import plain_memory, session_record
from headway.memory.access import in_plain_session
from headway.replies.reply import Reply
from headway.replies.text import render

ANSWERED = "Done, with no model turn."
PREVIEWED = "Here is the preview. Nothing has changed yet."
YES = re.compile(r"(?:^|\s+)(?:yes|y|--yes|-y)$|^(?:--yes|-y)\s+", re.IGNORECASE)


def caller(folder: str, session: str) -> Caller:
    """The sessions whose work it took over count as its own."""
    own = Scope([*plain_memory.taken_over_by(folder, session), session])
    return Caller(Front.PLUGIN, in_plain_session(Path(folder), session)._replace(own=own), session)


def answered(reply: Reply) -> str:
    """For a command that has no preview, and so takes `yes` as a word like any other."""
    return f"{ANSWERED}\n{render(reply)}"


def run(caller: Caller, name: str, text: str, command: Callable[[str], Reply | Preview]) -> str:
    """`command` gets the text that follows the name. A bare `yes` stands for the text of the last preview."""
    assert caller.owner
    text, is_confirmed = YES.subn("", text)
    record = session_record.load(caller.owner)
    shown, fingerprint = record.preview or {}, None
    if is_its_own := shown.get("name") == name:
        record.preview = None
        record.save()
    if is_confirmed and is_its_own:
        if not text or text in shown["options"]:
            text = f"{shown['text']} {shown['options'].get(text, '')}".strip()
            fingerprint = shown["fingerprint"]
        elif text == shown["text"]:
            fingerprint = shown["fingerprint"]
    found = confirm(partial(command, text), fingerprint) if is_confirmed else command(text)
    if isinstance(found, Reply):
        return answered(found)
    added = {word: each.arguments for word, each in found.options.items()}
    record.preview = {"name": name, "text": text, "fingerprint": found.fingerprint, "options": added}
    record.save()
    ways = [caller.command(name, "yes"), *(caller.command(name, word, "yes") for word in found.options)]
    asking = f"{render(found.reply)}\nTo go on: {', or '.join(ways)}"
    if is_confirmed:
        raise HeadwayError(asking)
    return f"{PREVIEWED}\n{asking}"
