"""A reply as Slack messages."""

import re
from html import escape
from typing import Any

from headway.connectors.markup.blocks import Run
from headway.connectors.markup.layout import lay_out
from headway.connectors.markup.pieces import UNSEEN, pack, without_fences, wrap
from headway.conversation import words
from headway.conversation.connector import short_tag
from headway.conversation.reply import Button, Reply

Piece = dict[str, Any]

LIMIT = 3000  # A section's, and under an edit's 4,000.
LABEL_LIMIT = 75
# mrkdwn has no way to escape its markers. An unseen character beside one keeps it from opening a span.
OPENER = re.compile(r"(?<![^\W_])([*_~])(?=\S.*\1)|`")


class Mrkdwn:
    quote = "> "
    names_languages = False

    def run(self, run: Run) -> str:
        text = escape(run.text, quote=False)
        if run.user:
            return f"<@{run.user}>"
        if run.at is not None:
            return f"<!date^{int(run.at)}^{{date_short_pretty}} {{time}}|{text}>"
        if run.link == run.text and "|" not in text:
            text = f"<{without_fences(text)}>"
        elif run.link:
            text = f"<{escape(run.link, quote=False).replace('|', '%7C')}|{without_fences(text)}>"
        elif run.code and "`" not in text:
            text = f"`{text}`"
        else:
            text = OPENER.sub(rf"{UNSEEN}\g<0>{UNSEEN}", text)
        return wrap(text, run, bold="*", italic="_", strike="~")

    def code(self, text: str) -> str:
        return without_fences(escape(text, quote=False))


def render(reply: Reply, agent: str) -> list[Piece]:
    texts = pack(lay_out(reply), Mrkdwn(), LIMIT) or ([] if reply.file else ["…"])
    pieces: list[Piece] = [{"text": text, "blocks": []} for text in texts]  # An edit keeps blocks otherwise.
    if reply.buttons:
        # Without `verbatim`, Slack turns a plain @here in a block into a live mention.
        section = {"type": "section", "text": {"type": "mrkdwn", "text": texts[-1], "verbatim": True}}
        buttons = [_button(number, each, agent) for number, each in enumerate(reply.buttons)]
        pieces[-1]["blocks"] = [section, {"type": "actions", "elements": buttons}]
    return pieces


def _button(number: int, button: Button, agent: str) -> Piece:
    return {
        "type": "button",
        "action_id": f"headway-{number}",
        "text": {"type": "plain_text", "text": words.one_line(button.label, LABEL_LIMIT) or "…"},
        "value": f"{short_tag(agent)} {button.command}",
        **({"style": "danger"} if button.danger else {}),
    }
