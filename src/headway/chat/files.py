"""Commands for the working files: checkpoints, restores, undo and the diff."""

import asyncio
import re
from collections.abc import Callable
from itertools import islice
from urllib.parse import quote

from headway.chat.call import FILE_CHARACTERS, Call
from headway.errors import HeadwayError
from headway.project.checkpoints import undoing
from headway.project.checkpoints.catalog import Catalog
from headway.project.checkpoints.folder_lock import TurnIsRunning
from headway.project.checkpoints.previews import OutdatedPreview, Restore, with_reasons
from headway.project.git import branches, git_status
from headway.project.project import Project
from headway.replies import words
from headway.replies.reply import (
    Button,
    Code,
    File,
    Line,
    Link,
    Moment,
    Reply,
    Section,
    mono,
    say,
    say_lines,
)
from headway.status.workspace import Workspace
from headway.store import conversations
from headway.store.records import Mark

CHECKPOINTS_SHOWN = 15
PATHS_SHOWN = 15
DIFF_CHARACTERS = 5000
WITH_STATE = "--state"
CONFIRMED = re.compile(r"(.*?)(?:(?:^| )(--yes)(?: (\w+))?)?", re.DOTALL)  # With the preview's fingerprint.


async def checkpoint(call: Call) -> Reply:
    saved = await own_workspace(call).write(lambda project: project.checkpoint(call.argument))
    call.write(conversations.add_mark, call.message.conversation, Mark(kind="checkpoint", label=saved.name))
    lines, file = _lists(call, {"Left out": with_reasons(saved.left_out)})
    named: Line = [mono(saved.label), " "] if saved.label else []
    way_back, buttons = _way_back(call, " To come back to it: ", f"!restore {saved.name}", "Come back to it")
    saved_line: Line = ["💾 Checkpoint ", *named, f"saved, with {saved.contents}.", *way_back]
    return say_lines(saved_line, *lines, buttons=buttons, file=file)


async def checkpoints(call: Call) -> Reply:
    folder = call.conversation.workspace.folder
    newest = await asyncio.to_thread(lambda: list(islice(Catalog(folder).without_turns(), CHECKPOINTS_SHOWN)))
    if not newest:
        return say("There are no checkpoints yet. ", mono("!checkpoint"), " takes one.")
    own = call.message.conversation
    lines: list[Line] = [
        [
            f"{each.title_for(own) if each.label else 'no label'}{'' if each.tree else ' (state only)'} · ",
            Moment(at=each.created_at),
            " · ",
            mono(each.name),
        ]
        for each in newest
    ]
    return Reply(
        icon="💾",
        title="Latest checkpoints",
        sections=[Section(lines=lines)],
        footer="!restore NAME brings one back. Those of single turns are for !undo, and are not listed.",
    )


async def restore(call: Call) -> Reply:
    asked, is_confirmed, expected = _confirmation(call)
    name = asked.removesuffix(WITH_STATE).strip("` ")
    state, own = name != asked, call.message.conversation
    if not name:
        raise HeadwayError("Say which checkpoint: !restore NAME. !checkpoints lists them.")

    def act(project: Project) -> Restore:
        found = project.find_checkpoint(name)
        if project.folder.is_guest and not (found.tree or state):
            raise HeadwayError(
                "That checkpoint holds only the state, which all worktrees share. To restore it, "
                f"add {WITH_STATE}."
            )
        if is_confirmed:
            return project.restore(found.name, files=bool(found.tree), state=state, expected=expected, by=own)
        return project.preview_restore(found.name, files=bool(found.tree), state=state)

    def headline(result: Restore) -> Line:
        title = mono(result.checkpoint.title_for(own))
        return ["⏪ Restored ", title] if result.undo else ["Restoring ", title, " would change:"]

    options = f" {WITH_STATE}" if state else ""
    return await _preview_or_act(call, act, headline, lambda done: f"!restore {done}{options}", options)


async def undo(call: Call) -> Reply:
    return await _undo(call, is_redo=False)


async def redo(call: Call) -> Reply:
    return await _undo(call, is_redo=True)


async def diff(call: Call) -> Reply:
    workspace, lines = own_workspace(call), list[Line]()
    if call.argument:
        headline, notes, patch = await workspace.write(lambda project: _saved_patch(call, project))
        lines = [[each] for each in notes]
    else:
        found, distance, patch = await asyncio.to_thread(_changes, workspace)
        commits = (
            f"{words.plural(distance.ahead, 'commit')} since {distance.base}, and "
            if distance and distance.ahead
            else ""
        )
        if not (found.changed or commits):
            return say("There are no uncommitted changes.")
        headline = commits + words.plural(len(found.changed), "uncommitted change")
        lines = _listed("Untracked", found.untracked)
    if len(patch) <= DIFF_CHARACTERS:
        return say_lines([headline], *lines, code=Code(text=patch, language="diff") if patch else None)
    file = call.attach("changes.diff" if call.argument else "uncommitted.diff", patch)
    part = "its first 2 MiB are" if len(patch) > FILE_CHARACTERS else "it is"
    return say_lines([headline], *lines, [f"The diff is long, so {part} attached."], file=file)


async def _undo(call: Call, is_redo: bool) -> Reply:
    (name, is_confirmed, expected), own = _confirmation(call), call.message.conversation

    def act(project: Project) -> Restore:
        if is_confirmed:
            return project.undo(name or None, redo=is_redo, expected=expected, by=own)
        return project.preview_undo(name or None, redo=is_redo, by=own)

    def headline(result: Restore) -> Line:
        icon = ("⏩ " if is_redo else "⏪ ") if result.undo and result.changes_anything else ""
        turn = result.checkpoint
        whose = "" if turn.owner == own else " from elsewhere"
        return [f"{icon}{result.verb} {turn.title_for(own)}{whose}, of ", Moment(at=turn.created_at)]

    return await _preview_or_act(call, act, headline, lambda _: "!undo" if is_redo else "!redo")


async def _preview_or_act(
    call: Call,
    act: Callable[[Project], Restore],
    headline: Callable[[Restore], Line],
    way_back: Callable[[str], str],
    options: str = "",
) -> Reply:
    warnings = []
    try:
        result = await own_workspace(call).write(act)
    except OutdatedPreview as outdated:
        result, warnings = outdated.preview, [str(outdated)]
    except TurnIsRunning as refusal:
        return await _whose_turn(call, refusal)
    listed, file = _lists(call, result.groups())
    lines: list[Line] = [[f"⚠️ {each}"] for each in warnings + result.warnings]
    lines += [headline(result), *listed]
    if verdict := result.verdict():
        lines.append([verdict])
    if result.undo:
        line, buttons = _way_back(call, "To reverse this: ", way_back(result.undo.name), "Reverse this")
        if result.action == "undo" and result.changes_anything:
            buttons = [Button(label="Redo", command=f"!redo {result.checkpoint.name}")]
        return say_lines(*lines, *filter(None, [line]), buttons=buttons, file=file)
    command = result.action
    confirmed = f"!{command} {result.checkpoint.name}{options} --yes {result.fingerprint}"
    return say_lines(
        *lines,
        ["The present is checkpointed first. Send ", mono("!confirm"), " to go on."],
        buttons=[
            call.ask_to_confirm("Restore" if command == "restore" else f"{command.title()} it", confirmed)
        ],
        file=file,
    )


def _way_back(call: Call, opening: str, command: str, label: str) -> tuple[Line, list[Button]]:
    """A checkpoint's file name tells people nothing. The page lists them all by title, so it needs none."""
    if call.message.address.platform == "web" and command.startswith("!restore "):
        return [], [Button(label=label, command=command)]
    return [opening, mono(command)], []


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


def own_workspace(call: Call) -> Workspace:
    if call.conversation.lacks_worktree and call.message.lacks_thread:
        raise HeadwayError("Each thread here has its own files. Send that in the thread.")
    if call.conversation.lacks_worktree:
        raise HeadwayError("This conversation has no worktree now. Its next message to the agent makes one.")
    return call.conversation.workspace


def _confirmation(call: Call) -> tuple[str, bool, str | None]:
    parts = CONFIRMED.fullmatch(call.argument)
    assert parts
    return parts[1].strip("` "), bool(parts[2]), parts[3]


def _saved_patch(call: Call, project: Project) -> tuple[str, list[str], str]:
    found = project.find_checkpoint(call.argument.strip("` "))
    title = found.title_for(call.message.conversation)
    if "change" in found.details:
        return f"The changes of {title}", undoing.about_git(found), undoing.patch_of(project.folder, found)
    return (
        f"Changes since {title}" + ("" if found.tree else ", in the state only"),
        [],
        project.diff(found.name),
    )


def _changes(workspace: Workspace) -> tuple[git_status.GitStatus, branches.Distance | None, str]:
    if (found := git_status.inspect(workspace.path)) is None:
        raise HeadwayError("The working directory is not in a git repository.")
    distance = branches.distance(workspace.path, workspace.base) if workspace.base else None
    return (
        found,
        distance,
        git_status.uncommitted_patch(workspace.path, found, distance.fork_point if distance else None),
    )


def _lists(call: Call, groups: dict[str, list[str]]) -> tuple[list[Line], File | None]:
    """Where a list is cut, a file names every path."""
    lines = [line for title, paths in groups.items() for line in _listed(title, paths)]
    if all(len(paths) <= PATHS_SHOWN for paths in groups.values()):
        return lines, None
    whole = "\n\n".join("\n  ".join([f"{title}:", *paths]) for title, paths in groups.items())
    return [*lines, ["The attached file names them all."]], call.attach("files.txt", whole)


def _listed(title: str, paths: list[str]) -> list[Line]:
    more = f" and {len(paths) - PATHS_SHOWN:,} more" if len(paths) > PATHS_SHOWN else ""
    return [[f"{title}: ", mono(", ".join(paths[:PATHS_SHOWN])), more]] if paths else []
