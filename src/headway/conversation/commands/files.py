"""Commands for the working files: checkpoints, restores and the diff."""

import asyncio
import uuid
from pathlib import Path

from headway.conversation import words
from headway.conversation.commands.call import Call
from headway.conversation.reply import Code, File, Line, Moment, Reply, Section, mono, say, say_lines
from headway.errors import HeadwayError
from headway.project import git_status
from headway.project.checkpoints import History
from headway.project.project import Project, Restore
from headway.store import files

CHECKPOINTS_SHOWN = 15
PATHS_SHOWN = 15
DIFF_CHARACTERS = 5000
DIFF_FILE_CHARACTERS = 2 << 20
CONFIRMED = " --yes"


async def checkpoint(call: Call) -> Reply:
    saved = await call.conversation.workspace.write(lambda project: project.checkpoint(call.argument))
    return say_lines(
        ["💾 Checkpoint ", mono(saved), f" saved, with {saved.contents}."],
        *_listed("Left out", _reasons(saved.left_out)),
    )


async def checkpoints(call: Call) -> Reply:
    newest = await asyncio.to_thread(History(call.conversation.workspace.folder).newest, CHECKPOINTS_SHOWN)
    if not newest:
        return say("There are no checkpoints yet. ", mono("!checkpoint"), " takes one.")
    lines: list[Line] = [
        [
            mono(each.name),
            f" {each.label or 'no label'}{'' if each.tree else ' (state only)'} · ",
            Moment(at=each.created_at),
        ]
        for each in newest
    ]
    return Reply(
        icon="💾",
        title="Latest checkpoints",
        sections=[Section(lines=lines)],
        footer="!restore NAME brings one back.",
    )


async def restore(call: Call) -> Reply:
    name, workspace = call.argument.removesuffix(CONFIRMED).strip("` "), call.conversation.workspace
    if not name:
        raise HeadwayError("Say which checkpoint: !restore NAME. !checkpoints lists them.")
    confirmed = call.argument.endswith(CONFIRMED)

    def act(project: Project) -> Restore:
        found = project.find_checkpoint(name)
        return (project.restore if confirmed else project.preview_restore)(found.name, files=bool(found.tree))

    result = await workspace.write(act)
    state: list[Line] = [["The project state"]] if result.state_changes else []
    changes: list[Line] = [
        *state,
        *_listed("Written", result.written),
        *_listed("Deleted", result.deleted),
        *_listed("Left as they are", _reasons(result.kept)),
    ] or [["No difference."]]
    if result.undo:
        return say_lines(
            ["⏪ Restored ", mono(result.checkpoint)],
            *changes,
            ["To undo it: ", mono(f"!restore {result.undo.name}")],
        )
    return say_lines(
        ["Restoring ", mono(result.checkpoint), " would change:"],
        *changes,
        ["The present is checkpointed first. Send ", mono("!confirm"), " to go on."],
        buttons=[call.ask_to_confirm("Restore", f"!restore {result.checkpoint.name}{CONFIRMED}")],
    )


async def diff(call: Call) -> Reply:
    found, patch = await asyncio.to_thread(_uncommitted, call.conversation.workspace.path)
    if not found.changed:
        return say("There are no uncommitted changes.")
    lines: list[Line] = [
        [words.plural(len(found.changed), "uncommitted change")],
        *_listed("Untracked", found.untracked),
    ]
    if len(patch) <= DIFF_CHARACTERS:
        return say_lines(*lines, code=Code(text=patch, language="diff") if patch else None)
    file = File(name="uncommitted.diff", key=uuid.uuid4().hex)
    call.write(files.put, file.key, call.scrub(patch)[:DIFF_FILE_CHARACTERS].encode())
    part = "its first 2 MiB are" if len(patch) > DIFF_FILE_CHARACTERS else "it is"
    return say_lines(*lines, [f"The diff is long, so {part} attached."], file=file)


def _uncommitted(folder: Path) -> tuple[git_status.GitStatus, str]:
    if (found := git_status.inspect(folder)) is None:
        raise HeadwayError("The working directory is not in a git repository.")
    return found, git_status.uncommitted_patch(folder, found)


def _reasons(paths: dict[str, str]) -> list[str]:
    return [f"{path} ({reason})" for path, reason in paths.items()]


def _listed(title: str, paths: list[str]) -> list[Line]:
    more = f" and {len(paths) - PATHS_SHOWN:,} more" * (len(paths) > PATHS_SHOWN)
    return [[f"{title}: ", mono(", ".join(paths[:PATHS_SHOWN])), more]] if paths else []
