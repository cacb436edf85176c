"""A reply as terminal text. `click.echo` drops the styles where the output is not a terminal."""

import re
import time
from typing import Any

import click

from headway.connectors.markup.blocks import Block, Fence, Run
from headway.connectors.markup.layout import lay_out
from headway.replies.reply import Reply

# Control characters in an agent's text could rewrite the screen, or reach the clipboard.
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def render(reply: Reply) -> str:
    return "\n".join(map(_block, lay_out(reply)))


def harmless(text: str) -> str:
    return CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n"))


def local_time(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(at))


def _block(block: Block) -> str:
    if isinstance(block, Fence):
        return "\n".join(click.style(f"  {line}", fg="cyan") for line in harmless(block.text).split("\n"))
    return ("│ " if block.quoted else "") + "".join(map(_run, block.runs))


def _run(run: Run) -> str:
    text = run.text if run.at is None else local_time(run.at)
    text = harmless(text + (f" ({run.link})" if run.link not in (None, run.text) else ""))
    styles: dict[str, Any] = {
        "bold": run.bold or None,
        "italic": run.italic or None,
        "strikethrough": run.strike or None,
    }
    return (
        click.style(text, fg="cyan" if run.code else None, **styles)
        if run.code or any(styles.values())
        else text
    )
