"""The commands that change files: undo, redo and restore. Each gives a preview first."""

from collections.abc import Sequence
from functools import partial

from headway.commands.caller import Caller, Front, Option, Preview
from headway.commands.file_replies import (
    Offer,
    about_turn,
    as_seen_by,
    choose_turns,
    icon,
    lists,
    whose,
    with_offers,
)
from headway.project.checkpoints.checkpoint import Checkpoint
from headway.project.checkpoints.previews import Restore
from headway.project.checkpoints.undoing import TurnChoice, turn_of
from headway.project.folder import ProjectError
from headway.project.project import Project
from headway.replies.reply import Line, Reply, mono, say_lines
from headway.types import Json

OTHERS_NAMED = 3
NOTHING_TO_TAKE_BACK = "This undo would change no file. It only lets the next one go further back."


def undo(
    caller: Caller,
    project: Project,
    turn: str | None = None,
    only: Sequence[str] = (),
    everything: bool = False,
    session: str | None = None,
) -> Preview:
    """Takes back a turn's changes, or `only` some. `everything` includes the files that it did not name."""
    project = as_seen_by(caller, project)
    choice = choose_turns(caller, project, turn, session)
    shown = project.preview_undo(choice, only=only, everything=everything)
    name = shown.checkpoint.name

    def carry_out() -> Reply:
        done = project.undo(
            TurnChoice(name), only=only, everything=everything, expected=shown.fingerprint, by=_asker(caller)
        )
        offers = [Offer("To reverse this: ", "Redo", ["redo", name])] if done.changes_anything else []
        if done.left:
            rest = ["undo", name, "--all" if caller.front is Front.SHELL else "all"]
            offers.append(Offer("To take back the others too: ", "Undo the others too", rest))
        return with_offers(caller, _reply(caller, done), offers)

    notes = [] if turn or session else _other_sessions(caller, project, shown.checkpoint, is_redo=False)
    if not (only or shown.changes_anything):
        notes.append([NOTHING_TO_TAKE_BACK])
    if len(shown.written) + len(shown.deleted) > 1 and not only:
        example = caller.command("undo", *([name] if turn else []), "--only", "PATH")
        notes.append(["To choose files: ", mono(example)])
    if shown.left and caller.front is Front.SHELL:
        notes.append(["--all takes back those that would be left, too."])
    options = {"all": Option("Undo all of it", "all" if turn else f"{name} all")} if shown.left else {}
    return Preview(_reply(caller, shown, notes), shown.fingerprint, carry_out, "Undo it", options)


def redo(caller: Caller, project: Project, turn: str | None = None, session: str | None = None) -> Preview:
    project = as_seen_by(caller, project)
    shown = project.preview_undo(choose_turns(caller, project, turn, session), redo=True)
    name = shown.checkpoint.name

    def carry_out() -> Reply:
        done = project.undo(TurnChoice(name), redo=True, expected=shown.fingerprint, by=_asker(caller))
        return _reply(caller, done, [["To reverse this: ", mono(caller.command("undo", name))]])

    notes = [] if turn or session else _other_sessions(caller, project, shown.checkpoint, is_redo=True)
    return Preview(_reply(caller, shown, notes), shown.fingerprint, carry_out, "Redo it")


def restore(
    caller: Caller,
    project: Project,
    name: str,
    only: Sequence[str] = (),
    files: bool | None = None,
    state: bool = False,
    may_change_the_project: bool = True,
) -> Preview:
    """Brings a checkpoint back, or `only` some of its files. By default `files` is set if it has any."""
    project = as_seen_by(caller, project)
    if not name:
        how = f"{caller.command('restore', 'NAME')}. {caller.command('checkpoints')} lists them."
        raise ProjectError(f"Say which checkpoint: {how}")
    if state and only:
        raise ProjectError("--only restores no state, so it does not go with --state.")
    found = project.find_checkpoint(name)
    if files is None and project.folder.shares_state and not (found.files or state):
        raise ProjectError(
            "That checkpoint holds only the state, which all worktrees share. To restore it, add --state."
        )
    with_files = bool(found.files) if files is None else files
    shown = project.preview_restore(found.name, files=with_files, only=only, state=state)
    if (shown.pinned or shown.unpinned) and not may_change_the_project:
        files_alone = caller.command("restore", found.name, "--only", ".")
        raise ProjectError(
            f"Only an approver may change the project's pins. For the files alone: {files_alone}"
        )
    act = partial(project.restore, found.name, files=with_files, only=only, state=state)

    def carry_out() -> Reply:
        done = act(expected=shown.fingerprint, by=_asker(caller))
        assert done.undo
        options = ["--files"] * (files is not None and (files or bool(only))) + ["--state"] * state
        way_back = Offer("To reverse this: ", "Reverse this", ["restore", done.undo.name, *options])
        remark: Line = ["The working files are as they were. --files restores them too."]
        reply = _reply(caller, done, [remark] if found.files and not (with_files or only) else [])
        return with_offers(caller, reply, [way_back])

    notes: list[Line] = [["The present is checkpointed first."]]
    if len(shown.written) + len(shown.deleted) > 1 and not only:
        notes.append(["To choose files: ", mono(caller.command("restore", found.name, "--only", "PATH"))])
    return Preview(_reply(caller, shown, notes), shown.fingerprint, carry_out, "Restore")


def page_of(conversation: str) -> str:
    """Who made a restore on a conversation's page. That leaves no reply, so the conversation is told."""
    return f"page/{conversation}"


def _asker(caller: Caller) -> str | None:
    """The conversation that needs no notice of the change, since it gets the reply."""
    if caller.owner and caller.front is Front.PAGE:
        return page_of(caller.owner)
    return caller.owner if caller.front is Front.CHAT else None


def _reply(caller: Caller, result: Restore, notes: Sequence[Line] = ()) -> Reply:
    saved, is_done = result.checkpoint, result.undo is not None
    sign = (
        icon(caller, "⏩" if result.action == "redo" else "⏪") if is_done and result.changes_anything else ""
    )
    if result.action == "restore":
        subject: Line = [saved.in_a_sentence(caller.request_at), "" if is_done else " would change"]
    else:
        subject = about_turn(caller, saved)
    listed, file = lists(caller, result.groups())
    lines: list[Line] = [[f"{icon(caller, '⚠️') or 'Warning: '}{each}"] for each in result.warnings]
    lines += [[f"{sign}{result.verb} ", *subject, ":"], *listed]
    if verdict := result.verdict():
        lines.append([verdict])
    return say_lines(*lines, *notes, file=file, data=_data(caller, result))


def _data(caller: Caller, result: Restore) -> Json:
    return {
        "checkpoint": result.checkpoint.name,
        "state_changes": result.state_changes,
        "written": result.written,
        "deleted": result.deleted,
        "left": result.left,
        "kept": result.kept,
        "lost": result.lost,
        "warnings": result.warnings,
        "groups": result.groups(),
        "verdict": result.verdict(),
        "fingerprint": result.fingerprint,
        "undo": result.undo and result.undo.name,
        "undo_title": result.undo and result.undo.title(caller.request_at),
    }


def _other_sessions(caller: Caller, project: Project, chosen: Checkpoint, is_redo: bool) -> list[Line]:
    """The shell belongs to no session. It is told of the last turn of each other one that it could choose."""
    latest: dict[str | None, Checkpoint] = {}
    for each in project.turns() if caller.front is Front.SHELL else ():
        if each.owner != chosen.owner and (turn_of(each).undone if is_redo else turn_of(each).can_be_undone):
            latest.setdefault(each.owner, each)
    lines: list[Line] = [
        [f"  {each.title(caller.request_at)}, of {whose(caller, each)}"]
        for each in list(latest.values())[:OTHERS_NAMED]
    ]
    return [["Others have worked here too. --session ID chooses one of them:"], *lines] if lines else []
