"""A reply as plain text, for the shell and the plugin. It has no buttons and no attached file."""

import re
import time
from collections.abc import Callable

from headway.replies.reply import Line, Link, Mention, Moment, Mono, Reply, Span

# In a person's or an agent's text, these could rewrite the screen, reverse a line or reach the clipboard.
CONTROL = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e]")

Style = Callable[[str], str]


def render(reply: Reply, bold: Style = str, mark: Style = "«{}»".format) -> str:
    """`bold` styles the headings, and `mark` the words that a search looked for."""

    def line(spans: Line) -> str:
        texts = ((without_controls(_text_of(span)), span) for span in spans)
        return "".join(
            mark(text) if isinstance(span, Mono) and span.is_match else text for text, span in texts
        )

    paragraphs = [[bold(line([reply.title]))]] if reply.title else []
    for section in reply.sections:
        headings = filter(None, [line([section.title or ""]), line(section.heading)])
        paragraphs.append([*map(bold, headings), *map(line, section.lines)])
    if reply.code:  # It belongs to the lines above it.
        paragraphs.append([*(paragraphs.pop() if paragraphs else []), line([reply.code.text.rstrip("\n")])])
    paragraphs += [[line([text])] for text in (reply.markdown, reply.footer) if text]
    return "\n\n".join("\n".join(each) for each in paragraphs if each)


def without_controls(text: str) -> str:
    return CONTROL.sub("", text)


def local_time(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(at))


def _text_of(span: Span) -> str:
    match span:
        case Mono():
            return span.mono
        case Moment():
            return local_time(span.at)
        case Mention():
            return f"@{span.name or span.user}"
        case Link():
            return f"{span.label} ({span.url})"
    return span
