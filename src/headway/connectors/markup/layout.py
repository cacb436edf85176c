"""A reply's parts, in order, as blocks."""

from datetime import UTC, datetime

from headway.connectors.markup.blocks import Block, Fence, Row, Run, rows
from headway.connectors.markup.markdown import blocks_of
from headway.replies.reply import Line, Link, Mention, Moment, Mono, Reply, Span, recent


def lay_out(reply: Reply) -> list[Block]:
    groups: list[list[Block]] = []
    if reply.title:
        groups.append([*rows([Run(f"{reply.icon} " if reply.icon else ""), Run(reply.title, bold=True)])])
    for section in reply.sections:
        title = rows([Run(section.title, bold=True)]) if section.title else []
        groups.append([*title, *lines_of([*filter(None, [section.heading]), *section.lines])])
    if reply.code:
        groups.append([*(groups.pop() if groups else []), Fence(reply.code.text, reply.code.language)])
    if reply.markdown:
        groups.append(blocks_of(recent(reply.markdown) if reply.is_draft else reply.markdown))
    if reply.footer:
        groups.append([*rows([Run(reply.footer, italic=True)])])
    return [block for group in groups if group for block in (Row(), *group)][1:]


def lines_of(lines: list[Line]) -> list[Block]:
    return [row for line in lines for row in rows(list(map(_run, line)))]


def _run(span: Span) -> Run:
    if isinstance(span, Moment):
        return Run(f"{datetime.fromtimestamp(span.at, UTC):%Y-%m-%d %H:%M} UTC", at=span.at)
    if isinstance(span, Link):
        return Run(span.label, link=span.url)
    if isinstance(span, Mention):
        is_id = span.user.isascii() and span.user.isalnum()
        return Run(f"@{span.name or span.user}", user=span.user if is_id else None)
    return Run(span.mono, code=True) if isinstance(span, Mono) else Run(span)
