"""Showing changes, file by file: a turn's, those since a checkpoint, or those that are not merged yet."""

from collections.abc import Sequence
from pathlib import Path

from headway.commands.caller import Caller, Front
from headway.commands.file_replies import PATHS_IN_CHAT, about_turn, as_seen_by, choose_turns, lists
from headway.project import worktrees
from headway.project.checkpoints import triggers
from headway.project.checkpoints.checkpoint import Checkpoint
from headway.project.checkpoints.previews import with_reasons
from headway.project.checkpoints.restoring import inside
from headway.project.checkpoints.undoing import about_git, turn_of
from headway.project.folder import ProjectError
from headway.project.git import branches, git_status, patches
from headway.project.git.patches import FilePatch
from headway.project.git.process import first_few, printable
from headway.project.paths import is_under
from headway.project.project import Project
from headway.replies.reply import Code, File, Line, Reply, mono, say, say_lines
from headway.replies.words import plural

# How many characters of a diff each front shows. The shell shows all of it.
SHOWN = {Front.CHAT: 5000, Front.PLUGIN: 8000, Front.PAGE: 200_000}
IN_A_FILE = 2_000_000  # For chat's attached file, and for one file that the page asks for.


def of_turn(
    caller: Caller,
    project: Project,
    turn: str | None = None,
    only: Sequence[str] = (),
    session: str | None = None,
) -> Reply:
    """Of the turn that an undo would take back, or else of the last."""
    project = as_seen_by(caller, project)
    choice = choose_turns(caller, project, turn, session)
    if not (turns := project.turns(choice)):
        raise ProjectError(f"No turn{choice.whose} has changed a file here.")
    return _of_turn(
        caller, project, next((each for each in turns if turn_of(each).can_be_undone), turns[0]), only
    )


def of_checkpoint(
    caller: Caller, project: Project, name: str, only: Sequence[str] = (), has_folder: bool = True
) -> Reply:
    """A turn's own changes, or those since another checkpoint. That needs a folder of the caller's own."""
    found = (project := as_seen_by(caller, project)).find_checkpoint(name)
    if found.turn and found.turn.change:
        return _of_turn(caller, project, found, only)
    if has_folder:
        return since(caller, project, found.name, only=only)
    if found.label != triggers.END_OF_WORKTREE:
        raise ProjectError(
            "There is no worktree here now, so there is nothing to compare that checkpoint with."
        )
    return _of_removed(caller, project, found, only)


def since(
    caller: Caller, project: Project, name: str, other: str | None = None, only: Sequence[str] = ()
) -> Reply:
    """From one checkpoint to the present, or to another."""
    found = (project := as_seen_by(caller, project)).find_checkpoint(name)
    title = found.in_a_sentence(caller.request_at)
    heading = f"Changes since {title}{'' if found.files else ', in the state only'}:"
    return _reply(caller, project, [[heading]], project.patches(found, other), only, found.name, title)


def unmerged(
    caller: Caller, project: Project, path: Path, base: branches.Base | None, only: Sequence[str] = ()
) -> Reply:
    """What is uncommitted in `path`. With the `base` of a conversation's own worktree, its commits too."""
    if (status := git_status.inspect(path)) is None:
        raise ProjectError("The working directory is not in a git repository.")
    distance = branches.distance(path, base) if base else None
    commits = (
        f"{plural(distance.ahead, 'commit')} since {distance.base}, and "
        if distance and distance.ahead
        else ""
    )
    if not (status.changed or commits):
        return say("There are no uncommitted changes.")
    # In a shared folder, a new file may be another conversation's, so it is only named.
    found = git_status.uncommitted_patch(path, status, distance and distance.fork_point, bool(base))
    untracked, _ = lists(caller, {"Untracked": [] if base else status.untracked[:PATHS_IN_CHAT]})
    if untracked and (more := len(status.untracked[PATHS_IN_CHAT:])):
        untracked[-1].append(f" and {more:,} more")
    lines: list[Line] = [[commits + plural(len(status.changed), "uncommitted change")], *untracked]
    return _reply(caller, project, lines, found, only, None)


def of_removed_worktree(caller: Caller, project: Project, only: Sequence[str] = ()) -> Reply:
    """What the caller's worktree held beyond its base. If all of that was merged, its last turn's changes."""
    project = as_seen_by(caller, project)
    own = [each for each in project.catalog.visible() if each.owner == caller.owner]
    last = next((each for each in own if each.label == triggers.END_OF_WORKTREE), None)
    if last and worktrees.last_patches(project.folder, last):
        return _of_removed(caller, project, last, only)
    if turn := next((each for each in own if each.turn and each.turn.change), None):
        return _of_turn(caller, project, turn, only)
    return say("This conversation has no worktree now, and no changes of an earlier one are kept.")


def _of_turn(caller: Caller, project: Project, saved: Checkpoint, only: Sequence[str]) -> Reply:
    turn = turn_of(saved)
    lost, _ = lists(caller, {"Gone for good": with_reasons(turn.lost)[:PATHS_IN_CHAT]})
    heading: Line = [
        "The changes of ",
        *about_turn(caller, saved),
        ":" if turn.can_be_undone else ", now undone:",
    ]
    by_git: list[Line] = [[each] for each in about_git(saved)]
    lines = [heading, *by_git, *lost]
    title = saved.title(caller.request_at) if caller.front is Front.PAGE else None
    return _reply(caller, project, lines, project.patches_of_turn(saved), only, saved.name, title)


def _of_removed(caller: Caller, project: Project, last: Checkpoint, only: Sequence[str]) -> Reply:
    uncommitted = f", with {plural(len(last.uncommitted), 'uncommitted change')}" if last.uncommitted else ""
    heading: Line = [
        "The worktree is removed. This is what it held on ",
        mono(last.branch),
        f"{uncommitted}:",
    ]
    found = worktrees.last_patches(project.folder, last)
    return _reply(
        caller, project, [heading], found, only, last.name, f"{last.branch}, when its worktree was removed"
    )


def _reply(
    caller: Caller,
    project: Project,
    lines: list[Line],
    found: list[FilePatch],
    only: Sequence[str],
    name: str | None,
    title: str | None = None,
) -> Reply:
    found = _chosen(project, found, only) if only else found
    if caller.front is Front.PAGE:
        texts = patches.within(found, IN_A_FILE if only else SHOWN[Front.PAGE])
        files = [
            each._asdict() | {"text": text, "is_cut": text != each.text}
            for each, text in zip(found, texts, strict=True)
        ]
        return Reply(data={"title": title, "files": files})
    if not found:
        nothing: list[Line] = [["Nothing differs."]] if name else []
        return say_lines(*lines, *nothing)
    listed = found if caller.front is Front.SHELL else found[:PATHS_IN_CHAT]
    figures: list[Line] = [["  ", mono(each.path), f" +{each.added:,} −{each.removed:,}"] for each in listed]
    if len(found) > len(listed):
        figures.append([f"  and {plural(len(found) - len(listed), 'more file')}"])
    lines, whole = [*lines, *figures], patches.joined(found)
    if len(whole) <= (room := SHOWN.get(caller.front, len(whole))):
        return say_lines(*lines, code=Code(text=whole, language="diff"))
    if len(found) > 1:
        lines.append(
            ["For one file: ", mono(caller.command("diff", *filter(None, [name]), "--only", "PATH"))]
        )
    texts, file = patches.within(listed, room), None
    if caller.front is Front.CHAT:  # The short files are shown, and the attached file has them all.
        texts = [text for each, text in zip(listed, texts, strict=True) if text == each.text]
        file = File(name="changes.diff", text="".join(patches.within(found, IN_A_FILE)))
        cut = "" if len(whole) <= IN_A_FILE else ", with its longest files cut"
        lines.append([f"The diff is long, so it is attached{cut}."])
    else:
        lines.append(
            ["The diff is long, so it is cut. For all of it, in a shell: ", mono(f"headway diff {name}")]
        )
    return say_lines(*lines, code=Code(text="".join(texts), language="diff") if texts else None, file=file)


def _chosen(project: Project, found: list[FilePatch], only: Sequence[str]) -> list[FilePatch]:
    wanted = {printable(inside(project.folder, each)) for each in only}
    if chosen := [each for each in found if is_under(each.path, wanted)]:
        return chosen
    changed = f" These are: {first_few([each.path for each in found])}." if found else ""
    raise ProjectError(f"Nothing at {first_few(sorted(wanted))} is among the changes.{changed}")
