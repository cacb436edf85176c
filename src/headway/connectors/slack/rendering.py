"""A reply as Slack messages.

No block that parses mentions is used. That rules out `markdown` blocks, and sections without `verbatim`.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from headway.connectors.markup.blocks import Block, Fence, Row, Run
from headway.connectors.markup.layout import lay_out
from headway.connectors.markup.pieces import FENCE, Part, group, joined, label, size
from headway.connectors.slack.mrkdwn import LIMIT, Mrkdwn
from headway.replies.reply import Button, Reply
from headway.replies.words import short_tag
from headway.types import Json

LABEL_LIMIT = 75
HEADER_LIMIT = 150
MAX_BLOCKS = 50
MAX_ROWS = 100
MAX_COLUMNS = 20
MAX_TABLES = 4  # Each needs a message of its own, so a reply with more shows them as code.


class SlackPiece(NamedTuple):
    text: str  # All of it, as mrkdwn.
    blocks: list[Json]  # Needed only for buttons.
    rich_blocks: list[Json] | None = None  # With real headings and tables, to be tried first.


def render(reply: Reply, agent: str) -> list[SlackPiece]:
    blocks = lay_out(reply)
    if not reply.is_draft:
        blocks = _with_tables_that_fit(blocks)
    groups = group(blocks, Mrkdwn(), LIMIT, lambda block: _is_table(block) and not reply.is_draft)
    pieces = [SlackPiece(joined(parts), [], None if reply.is_draft else _rich(parts)) for parts in groups]
    pieces = pieces or ([] if reply.file else [SlackPiece("…", [])])
    if reply.buttons:
        buttons = [_button(number, each, agent) for number, each in enumerate(reply.buttons)]
        actions, (text, _, rich) = {"type": "actions", "elements": buttons}, pieces[-1]
        pieces[-1] = SlackPiece(text, [section(text), actions], rich and [*rich, actions])
    return pieces


def section(text: str) -> Json:
    """Without `verbatim`, Slack turns a plain @here into a live mention."""
    return {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}, "expand": True}


def _rich(parts: list[Part]) -> list[Json] | None:
    blocks: list[Json] = []
    for own, run in groupby(parts, lambda part: _header(part.block) or _table(part.block)):
        if own:
            blocks += [own for _ in run]
        elif (text := joined(run)).strip():
            blocks.append(section(text))
    is_plain = all(block["type"] == "section" for block in blocks)
    return None if is_plain or len(blocks) >= MAX_BLOCKS else blocks


def _header(block: Block) -> Json | None:
    """Slack does not document how a header treats its special characters, so those stay in a bold line."""
    if not (isinstance(block, Row) and block.is_heading) or any(run.link for run in block.runs):
        return None
    text = "".join(run.text for run in block.runs).strip()
    if not 0 < size(text) <= HEADER_LIMIT or set(text) & set("<>&@"):
        return None
    return {"type": "header", "text": {"type": "plain_text", "text": text, "emoji": False}}


def _is_table(block: Block) -> bool:
    return isinstance(block, Fence) and bool(block.cells)


def _table(block: Block) -> Json | None:
    if not (isinstance(block, Fence) and block.cells):
        return None
    return {
        "type": "table",
        "column_settings": [{"align": each, "is_wrapped": True} for each in block.alignments],
        "rows": [[_cell(cell, number == 0) for cell in row] for number, row in enumerate(block.cells)],
    }


def _cell(runs: tuple[Run, ...], is_header: bool) -> Json:
    """Rich text is never parsed: a mention would have to be an element of its own. No cell may be empty."""
    elements = []
    for run in [each for each in runs if each.text] or [Run(" ")]:
        style = {"bold": run.bold or is_header, "italic": run.italic, "strike": run.strike, "code": run.code}
        kind = {"type": "link", "url": run.link} if run.link else {"type": "text"}
        elements.append({**kind, "text": run.text, "style": style})
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": elements}]}


def _with_tables_that_fit(blocks: list[Block]) -> list[Block]:
    fitted = [each for block in blocks for each in (_slices(block) if isinstance(block, Fence) else [block])]
    if sum(map(_is_table, fitted)) <= MAX_TABLES:
        return fitted
    return [block._replace(cells=()) if isinstance(block, Fence) else block for block in blocks]


def _slices(table: Fence) -> Iterator[Fence]:
    """A table's parts. Each repeats the header, and also fits a message as code if Slack refuses it."""
    dialect, lines = Mrkdwn(), table.text.split("\n")
    sizes = [dialect.size(dialect.code(line)) + 1 for line in lines] if table.cells else []
    room = LIMIT - 2 * len(FENCE) - 10 - sum(sizes[:2])
    if len(table.cells) < 2 or len(table.alignments) > MAX_COLUMNS or max(sizes[2:]) > room:
        yield table._replace(cells=())
        return
    start = 2
    for end in range(3, len(lines) + 1):
        if end == len(lines) or sum(sizes[start : end + 1]) > room or end - start + 1 == MAX_ROWS:
            cells = (table.cells[0], *table.cells[start - 1 : end - 1])
            yield table._replace(text="\n".join([*lines[:2], *lines[start:end]]), cells=cells)
            start = end


def _button(number: int, button: Button, agent: str) -> Json:
    return {
        "type": "button",
        "action_id": f"headway-{number}",
        "text": {"type": "plain_text", "text": label(button.label, LABEL_LIMIT)},
        "value": f"{short_tag(agent)} {button.command}",
        **({"style": "danger"} if button.danger else {}),
    }
