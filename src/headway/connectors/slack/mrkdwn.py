"""Slack's own markup."""

import re
from html import escape
from math import ceil

from headway.connectors.markup.blocks import Run
from headway.connectors.markup.pieces import UNSEEN, escape_around_addresses, size, without_fences, wrap

LIMIT = 3000  # A section's, in characters.
EDIT_BYTES = 4000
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
        if run.link == run.text:
            text = _address(run.text)
        elif run.link:
            text = f"<{escape(run.link, quote=False)}|{without_fences(text)}>"
        elif run.code and "`" not in text:
            text = f"`{text}`"
        else:
            text = escape_around_addresses(run.text, _escaped, _address)
        return wrap(text, run, bold="*", italic="_", strike="~")

    def code(self, text: str) -> str:
        return without_fences(escape(text, quote=False))

    def size(self, text: str) -> int:
        """A section is limited in characters and an edit in bytes. Text within `LIMIT` fits both."""
        return max(size(text), ceil(len(text.encode(errors="replace")) * LIMIT / EDIT_BYTES))


def _escaped(text: str) -> str:
    return OPENER.sub(rf"{UNSEEN}\g<0>{UNSEEN}", escape(text, quote=False))


def _address(address: str) -> str:
    return f"<{escape(address, quote=False)}>"
