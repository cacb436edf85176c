"""The commands for the working files, as chat takes them: checkpoints, restores, undo and the diff."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from urllib.parse import quote

from headway.chat import adapter
from headway.chat.call import Call
from headway.chat.senders import may_change_the_project
from headway.commands import checkpoints as saving
from headway.commands import diff as diffs
from headway.commands import file_arguments
from headway.commands import restore as restoring
from headway.commands.caller import Caller, Preview
from headway.errors import HeadwayError
from headway.project.checkpoints.folder_lock import TurnIsRunning
from headway.project.project import Project
from headway.replies.reply import Line, Link, Reply, mono, say
from headway.status.workspace import Workspace
from headway.store import conversations
from headway.store.records import Mark


async def checkpoint(call: Call) -> Reply:
    reply = await _run(call, lambda caller, project: saving.checkpoint(caller, project, call.argument))
    mark = Mark(kind="checkpoint", label=reply.data["name"])
    call.write(conversations.add_mark, call.message.conversation, mark)
    return reply


async def checkpoints(call: Call) -> Reply:
    project = Project(call.conversation.workspace.folder)
    return await adapter.run(call, lambda caller: saving.checkpoints(caller, project))


async def restore(call: Call) -> Reply:
    name, only, _, state, yes = file_arguments.for_checkpoint(call.argument)
    is_named = may_change_the_project(call.conversation.agent, call.message)
    command = partial(
        restoring.restore, name=name or "", only=only, state=state, may_change_the_project=is_named
    )
    return await _run(call, command, yes)


async def undo(call: Call) -> Reply:
    turn, only, everything, _, yes = file_arguments.for_turn(call.argument)
    return await _run(
        call, lambda caller, project: restoring.undo(caller, project, turn, only, everything), yes
    )


async def redo(call: Call) -> Reply:
    given = file_arguments.for_turn(call.argument)
    return await _run(call, lambda caller, project: restoring.redo(caller, project, given.name), given.yes)


async def diff(call: Call) -> Reply:
    name, only, *_ = file_arguments.for_checkpoint(call.argument)
    conversation = call.conversation
    has_folder = not conversation.lacks_worktree
    is_removed = not has_folder and conversation.record.worktree is not None
    workspace = conversation.workspace if name or is_removed else own_workspace(call)

    def show(caller: Caller) -> Reply:
        project = workspace.project()
        if name:
            return diffs.of_checkpoint(caller, project, name, only, has_folder)
        if is_removed:
            return diffs.of_removed_worktree(caller, project, only)
        return diffs.unmerged(caller, project, workspace.path, workspace.base, only)

    return await adapter.run(call, show, workspace=workspace if name else None)


def own_workspace(call: Call) -> Workspace:
    if call.conversation.lacks_worktree and call.message.lacks_thread:
        raise HeadwayError("Each thread here has its own files. Send that in the thread.")
    if call.conversation.lacks_worktree:
        raise HeadwayError("This conversation has no worktree now. Its next message to the agent makes one.")
    return call.conversation.workspace


async def _run(call: Call, command: Callable[[Caller, Project], Reply | Preview], yes: bool = False) -> Reply:
    workspace = own_workspace(call)
    try:
        reply = await adapter.run(
            call, lambda caller: command(caller, workspace.project()), skips_preview=yes, workspace=workspace
        )
    except TurnIsRunning as refusal:
        return await _whose_turn(call, refusal)
    if call.message.address.platform != "web":
        return reply
    # A checkpoint's file name tells people nothing. The page lists them by title, so the button is enough.
    typed = [mono(each.command) for each in reply.buttons if each.command.startswith("!restore ")]
    sections = [
        replace(each, lines=[line for line in each.lines if line[-1] not in typed]) for each in reply.sections
    ]
    return reply.changed(sections=sections)


async def _whose_turn(call: Call, refusal: TurnIsRunning) -> Reply:
    """Another conversation is linked to. Only the page, whose users can read them all, shows its title."""
    whose: Line = []
    for key in refusal.conversations:
        loaded = await call.conversation.query(conversations.load, key)
        link, label = loaded and loaded[0].link, key
        if loaded and call.message.address.platform == "web":
            link, label = f"#/c/{quote(key, safe='')}", f"“{loaded[0].title or key}”"
        is_own = key == call.message.conversation
        whose += [
            " and " if whose else ", for ",
            "this conversation" if is_own else Link(url=link, label=label) if link else key,
        ]
    return say(
        "❌ An agent's turn is running in this folder",
        *whose,
        ". Wait for it, or stop it, and then ask again.",
    )
