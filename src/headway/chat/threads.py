"""Commands for working side by side: the channel's conversations, forks, and finishing one."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from headway.chat.call import Call
from headway.chat.files import own_workspace
from headway.context.usage import read
from headway.errors import HeadwayError
from headway.project.folder import ProjectError
from headway.project.git.branches import Base
from headway.project.git.process import first_few
from headway.project.git.worktrees import changed_since
from headway.project.worktrees import Removal
from headway.replies import words
from headway.replies.reply import THREAD_URL, Line, Link, Reply, Section, Span, mono, say, say_lines
from headway.status.report import activity_of, standing_of
from headway.status.workspace import look_at_branch
from headway.store import conversations
from headway.store.conversations import Listed
from headway.store.records import Address, ConversationState, MessageKind, Outgoing, Status

THREADS_SHOWN = 15
TITLE_CHARACTERS = 60
IDLE, UNTOUCHED = "idle", "untouched"  # What Headway itself adds to `!done`.


async def threads(call: Call) -> Reply:
    listed = await call.conversation.query(conversations.in_channel, call.message.address.channel_id)
    shown = {each.conversation.id for each in _used(listed)[:THREADS_SHOWN]}
    current = await asyncio.to_thread(
        lambda: [_afresh(each) if each.conversation.id in shown else each for each in listed]
    )
    return threads_reply(current, call.message.address)


def threads_reply(listed: list[Listed], asked_in: Address) -> Reply:
    """A private thread's title is its first message, so only that thread is shown it."""
    places = ((each, each.conversation.address) for each in listed)
    listed = [each for each, at in places if not at.is_private_thread or at.thread == asked_in.thread]
    if not (used := _used(listed)):
        return say("There are no conversations in this channel yet.")
    more = f"and {len(used) - THREADS_SHOWN:,} older" if len(used) > THREADS_SHOWN else None
    return Reply(
        icon="🧵",
        title="Conversations",
        sections=[Section(lines=list(map(_line, used[:THREADS_SHOWN])))],
        footer=more,
    )


async def fork(call: Call) -> Reply:
    command, record = call.message, call.conversation.record
    if command.address.platform == "terminal":
        raise HeadwayError("The terminal has no threads. Fork in Slack, Discord or the web page.")
    own_workspace(call)  # Or it would copy the checkout.
    title = words.one_line(
        call.scrub(call.argument) or f"Fork of {record.title or 'this session'}", TITLE_CHARACTERS
    )
    forked = await call.conversation.fork(command, title)
    assert forked.worktree
    first = command.changed(
        key=f"{command.key}/fork",
        conversation=forked.id,
        kind=MessageKind.PROMPT if call.argument else MessageKind.COMMAND,
        text=call.argument or "!status short",
        status=Status.QUEUED,
        platform_id=None,
        attachments=[],
    )
    origin: Line = (
        [Link(url=command.link, label="another conversation")] if command.link else ["another conversation"]
    )
    root = say(f"🍴 {title} · forked from ", *origin, " onto ", mono(forked.worktree.branch)).scrubbed(
        call.scrub
    )
    call.posts_elsewhere.append(
        Outgoing(
            key=f"{first.key}/root",
            conversation=forked.id,
            address=forked.address,
            reply=root,
            opens_thread=title,
            follow_up=first,
            announcement=Outgoing(
                key=f"{command.key}/link",
                conversation=command.conversation,
                address=command.address,
                reply=_forked(
                    Link(url=THREAD_URL, label=f"thread “{title}”"), forked.worktree.branch
                ).scrubbed(call.scrub),
                replaces=f"{command.key}/reply",
            ),
        )
    )
    if command.address.platform == "web":
        return _forked(
            Link(url=f"#/c/{quote(forked.id, safe='')}", label=f"chat “{title}”"), forked.worktree.branch
        )
    return _forked(f"thread “{title}”", forked.worktree.branch)


def _forked(place: Span, branch: str) -> Reply:
    return say(
        "🍴 The new ", place, " has this session's history, and a copy of its files on ", mono(branch), "."
    )


async def done(call: Call) -> Reply | None:
    if call.argument == UNTOUCHED:
        with suppress(HeadwayError):
            await call.conversation.remove_worktree(only_if_untouched=True)
        return None
    days, own = call.conversation.agent.worktree.idle_days, call.conversation.record.worktree
    idle_since = time.time() - days * 86400
    if call.argument == IDLE and own and await asyncio.to_thread(changed_since, Path(own.path), idle_since):
        return None  # Somebody works in it without the agent.
    removal = await call.conversation.remove_worktree()
    assert removal
    return _removed(removal, f" after {days:g} idle days" if call.argument == IDLE else "")


def _used(listed: list[Listed]) -> list[Listed]:
    """Those at work come first."""
    used = [
        each
        for each in listed
        if each.queued
        or each.conversation.state is not ConversationState.IDLE
        or not each.conversation.is_new
    ]
    return sorted(used, key=lambda each: each.conversation.state is ConversationState.IDLE)


def _afresh(listed: Listed) -> Listed:
    """A branch is merged, or falls behind, long after its last turn."""
    record = listed.conversation
    own, seen = record.worktree, record.workspace
    with suppress(ProjectError):
        if own and own.exists and Path(own.path).is_dir():
            seen = look_at_branch(Path(own.path), Base(own.base, own.base_branch))
    return listed._replace(conversation=record.changed(workspace=seen))


def _removed(removal: Removal, reason: str) -> Reply:
    holds = "has its uncommitted changes" if removal.had_changes else "was taken first"
    why = "was merged by a squash or a rebase" if removal.was_squashed else "had no unmerged commits"
    fate = " is kept." if removal.keeps_branch else f" {why}, and is deleted."
    lines: list[Line] = [
        [f"🧹 The worktree is removed{reason}."],
        [f"A checkpoint {holds}. " if removal.checkpoint else "", "Branch ", mono(removal.branch), fate],
    ]
    if removal.kept_files and not removal.left_behind:
        lines.append(["These ignored files are kept: ", mono(first_few(removal.kept_files))])
    if removal.left_behind:
        lines.append(["⚠️ Some files could not be moved or deleted. They are in ", mono(removal.left_behind)])
    return say_lines(
        *lines, [mono("!diff"), " still shows its changes, and a new message here brings it back."]
    )


def _line(listed: Listed) -> Line:
    record, session, queued, _ = listed
    reading = read(session.meter) if session and record.expires_at > time.time() else None
    title, branch = record.title or "The channel itself", record.workspace and record.workspace.branch
    if record.worktree and not (record.worktree.exists and branch):
        branch = record.worktree.branch
    state = "queued" if queued and record.state is ConversationState.IDLE else activity_of(record)
    left = (
        f"{'~' if reading.estimated else ''}{reading.percent_remaining}% of the context left"
        if reading
        else "no active session"
    )
    is_removed = record.worktree and not record.worktree.exists
    standing = standing_of(record.workspace) if record.workspace and not is_removed else None
    on_branch: Line = [mono(branch), f" ({standing}) · " if standing else " · "] if branch else []
    return [Link(url=record.link, label=title) if record.link else title, f" · {state} · ", *on_branch, left]
