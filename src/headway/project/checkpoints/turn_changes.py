"""Working out what a turn changed, from snapshots before and after.

Others may write in the folder meanwhile, so `authorship.py` judges each change, and `origins.py` finds what
git brought or a command only moved. The result is the `Turn` of the turn's checkpoint.
"""

import os
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from headway.context.entries import LOCAL
from headway.project.checkpoints import open_turns, origins, triggers, unsaved_files
from headway.project.checkpoints.authorship import SECOND, Activity, Author
from headway.project.checkpoints.checkpoint import Checkpoint, GitMove, Snapshot, Turn, TurnChange
from headway.project.checkpoints.objects import Differences
from headway.project.checkpoints.open_turns import OpenTurn
from headway.project.checkpoints.saving import Saver, is_conversation_worktree
from headway.project.checkpoints.snapshots import folded, is_spelled_so
from headway.project.checkpoints.turn_log import ToolCall, TurnFiles
from headway.project.folder import Folder, ProjectError
from headway.project.git import head_moves
from headway.project.git.process import fields as git_fields
from headway.project.git.process import printable
from headway.project.paths import is_under
from headway.project.state import fields, pin_file, state_file

PATHS_KEPT = 20
BOTH_CHANGED = "somebody else changed it too"


def warm_up(folder: Folder) -> None:
    """Do the slow part of the turn's checkpoint while the model thinks."""
    with suppress(ProjectError), folder.store.lock("history"):  # The checkpoint itself reports a failure.
        (saver := Saver(folder)).try_snapshot()
        saver.prune_if_due()


def prepare(
    folder: Folder, files: TurnFiles, call: ToolCall, owner: str, place: str | None, session: str | None
) -> dict[str, str]:
    """Saves what `call` may change. Returns what cannot be saved."""
    with folder.store.lock("history"):
        saver = Saver(folder)
        if not saver.saves_files():
            return {}
        turn = open_turns.read(files)
        if not (turn and turn.start):
            whose = (owner, LOCAL if place is None else place, session or owner, folder.worktree)
            turn = _begin(folder, saver, OpenTurn(turn.checkpoint if turn else "", *whose))
            files.clear_log()
        if call.is_command and not turn.has_run_commands:
            head = head_moves.position(folder.root)._asdict() if folder.repository else None
            turn = turn._replace(
                has_run_commands=True, head=head, inside=unsaved_files.list_inside(folder.root, turn.unsaved)
            )
        try:
            turn, at_risk = unsaved_files.save(folder.root, saver.objects, turn, call.targets)
        except OSError as error:
            raise ProjectError(f"Cannot read {error.filename}: {error.strerror}.") from error
        finally:
            open_turns.write(files, turn)
        return at_risk


def claim(folder: Folder, paths: Collection[str], but_for: str | None = None) -> None:
    """Keep the turns that are under way from taking these changes for their own."""
    for files, turn in _under_way(folder):
        if files.name != but_for:
            open_turns.write(files, turn._replace(claimed=[*turn.claimed, *paths]))


def pause(folder: Folder, files: TurnFiles) -> None:
    with folder.store.lock("history"):
        saver = Saver(folder)
        if (turn := open_turns.read(files)) and turn.start and saver.catalog.has(turn.checkpoint):
            _record(folder, saver, files, turn, Activity(folder.root, files.calls()))
            open_turns.write(files, turn._replace(start=None))


def finish(folder: Folder, files: TurnFiles, was_cut: bool) -> TurnChange | None:
    with folder.store.lock("history"):
        return finish_locked(folder, Saver(folder), files, was_cut)


def finish_locked(folder: Folder, saver: Saver, files: TurnFiles, was_cut: bool) -> TurnChange | None:
    if not ((turn := open_turns.read(files)) and saver.catalog.has(turn.checkpoint)):
        files.remove()
        return None
    activity = Activity(folder.root, files.calls(), was_cut)
    saved = (
        _record(folder, saver, files, turn, activity) if turn.start else saver.catalog.load(turn.checkpoint)
    )
    assert saved.turn
    change = _summary(folder, saver, saved)
    if has_changed := any(change[1:]):
        ended_at = max(min(time.time(), activity.ended_at / SECOND), saved.created_at)
        saver.catalog.replace(saved._replace(turn=saved.turn._replace(change=change, ended_at=ended_at)))
    else:
        saver.catalog.remove(saved)
    files.remove()
    return change if has_changed else None


def differences_of(saver: Saver, checkpoint: Checkpoint) -> Differences:
    turn = checkpoint.turn
    return saver.objects.compare(turn.before, turn.after) if turn and turn.before != turn.after else {}


def paths_changed(
    folder: Folder, owners: Collection[str], edited: Sequence[str], since: float = 0
) -> tuple[list[str], list[str]]:
    """The files that the owners' turns have changed, the latest last, and a line for each undone turn.

    Only the latest turns have checkpoints, so the paths that their tools `edited` count too.
    """
    standing, gone, lines = [], set(), []
    if folder.store.exists():
        with folder.store.lock("history"):
            saver = Saver(folder)
            for each in reversed(list(saver.catalog.here())):
                if each.turn and each.owner in owners and each.created_at >= since:
                    undone = list(map(printable, each.turn.undone_paths))
                    standing += [
                        path for path in map(printable, differences_of(saver, each)) if path not in undone
                    ]
                    gone.update(undone)
                    if undone:
                        lines.append(
                            f"Your changes of {each.time_in_utc} to {', '.join(undone[:PATHS_KEPT])}"
                        )
    named = [path.removeprefix(folder.root + os.sep) for path in edited]
    latest_first = reversed([*standing, *(path for path in named if path not in gone)])
    return list(dict.fromkeys(latest_first))[::-1], lines


def _begin(folder: Folder, saver: Saver, turn: OpenTurn) -> OpenTurn:
    """Also after a pause, when the turn has its checkpoint already."""
    began_at, start = time.time_ns(), saver.snapshots.take()
    listing, name = saver.snapshots.list_ignored(), turn.checkpoint
    try:
        if not (name and saver.catalog.has(name)):
            state = state_file.with_meter(folder, folder.read_or_empty(fields.FILE))
            draft = saver.draft(triggers.TURN, start, automatic=True)
            name = saver.save(state, draft._replace(owner=turn.owner, place=turn.place, turn=Turn())).name
    finally:
        ignored = unsaved_files.list_ignored(folder.root, listing.output())
    ignored |= {path: unsaved_files.signature(folder.root, path) for path in start.left_out}
    inside = unsaved_files.list_inside(folder.root, ignored) if turn.has_run_commands else {}
    return turn._replace(checkpoint=name, start=start, began_at=began_at, unsaved=ignored, inside=inside)


def _under_way(folder: Folder) -> Iterator[tuple[TurnFiles, OpenTurn]]:
    return (
        each for each in open_turns.all_in(folder) if each[1].start and each[1].worktree == folder.worktree
    )


def _record(folder: Folder, saver: Saver, files: TurnFiles, turn: OpenTurn, activity: Activity) -> Checkpoint:
    """Add what has changed since the turn's last snapshot to its checkpoint."""
    assert turn.start
    saved, now = saver.catalog.load(turn.checkpoint), saver.snapshots.take()
    saver.note_last_seen(now)
    changes = _real_changes(folder, saver, turn.start, now)
    beyond, modes = unsaved_files.changes(folder.root, saver.objects, turn)
    beyond = {path: each for path, each in beyond.items() if path not in changes}
    authors = _authors(folder, files, turn, activity, changes | beyond)
    own = {path: each for path, each in (changes | beyond).items() if authors[path] is not Author.OTHER}
    from_git = origins.from_git(folder, saver.objects, turn, own, files.calls())
    for path in from_git.only:
        del own[path]
    moved = origins.from_elsewhere(folder.root, saver.objects, turn, own)
    lost = _lost(folder, saver, files, turn, activity, now, changes)
    if not (own or lost or from_git.only):
        return saved
    claim(folder, [path for path, author in authors.items() if author is Author.TURN], but_for=files.name)
    # A file that came from an ignored one goes back there.
    own |= {origin: (own[path][1], None) for path, origin in moved.renamed.items()}
    authors |= dict.fromkeys([*moved.renamed, *moved.renamed.values()], Author.TURN)
    modes_before = {origin: now.modes[path] for path, origin in moved.renamed.items() if path in now.modes}
    modes_before |= turn.saved.modes if turn.saved else {}

    assert saved.turn and saved.files
    earlier, whole = saved.turn, differences_of(saver, saved)
    shared = [
        path
        for path in own
        if authors[path] is Author.BOTH or (path in whole and whole[path][1] != own[path][0])
    ]
    unknown = {path for path in own if authors[path] is Author.UNKNOWN}
    # A file that the turn named at any time, before a pause or after it, is its own.
    unnamed = {*earlier.unnamed, *(unknown - whole.keys())} - (own.keys() - unknown)
    ignored = [path for path in (*beyond, *moved.renamed.values()) if not is_under(path, turn.start.left_out)]
    whole |= {path: (whole.get(path, each)[0], each[1]) for path, each in own.items()}
    brought = sorted([*from_git.only, *from_git.also])
    move = GitMove(
        from_git.command, from_git.way_back, brought[:PATHS_KEPT], len(brought), len(from_git.only)
    )
    recorded = Turn(
        before=saver.objects.make_tree({path: before for path, (before, _) in whole.items()}),
        after=saver.objects.make_tree({path: after for path, (_, after) in whole.items()}),
        modes_after=earlier.modes_after
        | {path: mode for path, mode in (now.modes | modes).items() if path in own},
        unnamed=sorted(unnamed),
        kept=earlier.kept
        | dict.fromkeys(shared, BOTH_CHANGED)
        | moved.only_copies
        | dict.fromkeys(from_git.also, f"{from_git.command} changed it too"),
        lost=earlier.lost | lost,
        git_moves=[*earlier.git_moves, *([move] if brought else [])],
    )
    snapshot = saved.files._replace(modes=modes_before | saved.files.modes)
    return saver.catalog.replace(
        saved._replace(turn=recorded, files=snapshot, ignored=sorted({*saved.ignored, *ignored}))
    )


def _authors(
    folder: Folder, files: TurnFiles, turn: OpenTurn, activity: Activity, changes: Differences
) -> dict[str, Author]:
    """What another turn named, or has claimed, is this one's only if it named that too."""
    others = [
        Activity(folder.root, each.calls(), since=turn.began_at)
        for each, _ in _under_way(folder)
        if each.name != files.name
    ]
    claimed, is_alone, authors = set(turn.claimed), is_conversation_worktree(folder), {}
    for path, (_, after) in changes.items():
        authors[path] = activity.author_of(path, after is None, is_alone)
        if authors[path] is not Author.OTHER and (
            path in claimed or any(each.names(path) for each in others)
        ):
            authors[path] = Author.BOTH if activity.names(path) else Author.OTHER
    return authors


def _lost(
    folder: Folder,
    saver: Saver,
    files: TurnFiles,
    turn: OpenTurn,
    activity: Activity,
    now: Snapshot,
    changes: Differences,
) -> dict[str, str]:
    def elsewhere() -> Iterator[str]:
        yield from changes
        yield from (path for call in files.calls() for path in call.targets)
        yield from git_fields(saver.snapshots.list_ignored().output())

    named = {path for call in files.calls() for path in (*call.named, *call.mentioned)}
    found = unsaved_files.lost(folder.root, turn, now, named, elsewhere())
    return {
        path: why
        for path, why in found.items()
        if path in turn.at_risk or activity.changed_at(path) <= activity.ended_at
    }


def _summary(folder: Folder, saver: Saver, saved: Checkpoint) -> TurnChange:
    assert saved.turn
    differences = differences_of(saver, saved)
    added = sum(before is None for before, _ in differences.values())
    deleted = sum(after is None for _, after in differences.values())
    lost_state = saver.catalog.state_of(saved) and not folder.has(fields.FILE)
    return TurnChange(
        saved.name,
        changed=len(differences) - added - deleted,
        added=added,
        deleted=deleted,
        lost_project=bool(lost_state or (saved.project.pins and not folder.has(pin_file.FILE))),
        paths=[printable(each) for each in list(differences)[:PATHS_KEPT]],
        by_git=sum(move.by_git_alone for move in saved.turn.git_moves),
        lost=list(map(printable, saved.turn.lost)),
        unnamed=len(saved.turn.unnamed),
    )


def _real_changes(folder: Folder, saver: Saver, then: Snapshot, now: Snapshot) -> Differences:
    """A file that only entered or left the snapshots, as when the ignore rules change, was not touched."""
    differences = saver.objects.compare(then.tree, now.tree) if then.tree != now.tree else {}
    new = [path for path, (before, _) in differences.items() if before is None]
    unseen = saver.objects.ignored(new, [then.tree], now.tree)
    unseen.update(path for path in new if is_under(path, then.left_out))
    spellings = set(map(folded, new))
    for path, (_, after) in differences.items():
        place = os.path.join(folder.root, path)
        is_there = os.path.islink(place) or os.path.isfile(place)
        if is_there and after is None and folded(path) in spellings:  # The disk may ignore case.
            is_there = is_spelled_so(folder.root, path)
        if after is None and is_there and os.path.realpath(os.path.dirname(place)) == os.path.dirname(place):
            unseen.add(path)
    return {path: each for path, each in differences.items() if path not in unseen}
