"""Bringing a store, and `.epct/`, to the present format. Nothing else in `project` knows an earlier one.

Each step can be repeated, so a kill in the middle does no harm.
"""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from headway.context.entries import LOCAL
from headway.project.checkpoints import open_turns, plain_copies, triggers
from headway.project.checkpoints.checkpoint import (
    EMPTY_TREE,
    Checkpoint,
    GitMove,
    ProjectFiles,
    Snapshot,
    Turn,
    TurnChange,
    Undone,
    to_stored,
)
from headway.project.checkpoints.objects import Objects
from headway.project.checkpoints.open_turns import OpenTurn
from headway.project.checkpoints.turn_log import ToolCall, TurnFiles
from headway.project.folder import (
    CHECKPOINTS,
    COPIES,
    DETAILS,
    FORMAT,
    LAST_SEEN,
    OBJECTS_IN_PROJECT,
    TURNS,
    UNCLAIMED,
    Directory,
    Folder,
    ProjectError,
    explaining_failure,
)
from headway.project.git.head_moves import Position
from headway.project.state import error_files, pin_file
from headway.project.state.fields import without_secrets
from headway.redaction import hide_unmistakable
from headway.types import Json

UNDONE_LOG, RESTORE_LOG = "undone.json", "restores.json"
WITH_TEXT = ("", "session", "local/session", error_files.ACTIVE, error_files.RESOLVED)


def migrate(folder: Folder) -> None:
    store = folder.store
    with store.lock("import"), explaining_failure(store.path()):
        if not store.has(FORMAT):
            _drop_foreign_objects(folder)
            _convert_checkpoints(folder)
            _convert_open_turns(folder)
            _convert_last_seen(folder)
            _convert_restore_log(folder)
            _hide_secrets(folder)
            store.mark(FORMAT)
    if folder.has(OBJECTS_IN_PROJECT):
        plain_copies.take_in(folder)
        with store.lock("import"), explaining_failure(store.path()):
            _move_objects(folder)


def _drop_foreign_objects(folder: Folder) -> None:
    """The store once linked to the objects of a SHA-256 repository, which it cannot read."""
    objects = Path(Objects(folder.store).directory)
    for each in (*objects.glob(f"pack/pack-{'?' * 64}.*"), *objects.glob(f"??/{'?' * 62}")):
        each.unlink()


def _convert_checkpoints(folder: Folder) -> None:
    store, undone = folder.store, []
    names = [each for each in store.list(DETAILS) if store.has(f"{CHECKPOINTS}/{each}")]
    old = {name: store.read_or_empty(f"{DETAILS}/{name}") for name in names}
    new = [_checkpoint(folder, name, old) for name in names if old[name] and "created_at" not in old[name]]
    for each in new:
        if each.turn and each.turn.undone and each.owner:
            undone.append((each.owner, each.created_at, True, each.turn.undone.at))
    if undone and not store.has(UNDONE_LOG):
        store.write(UNDONE_LOG, {"turns": undone})
    for each in new:
        store.write(f"{DETAILS}/{each.name}", each.to_stored())


def _checkpoint(folder: Folder, name: str, every: dict[str, Json]) -> Checkpoint:
    old = every[name]
    found = plain_copies.read(name, old, os.path.getmtime(folder.store.path(CHECKPOINTS, name)))
    owner = old.get("owner") or every.get(old.get("restoreOf", ""), {}).get("owner")
    is_last = "uncommitted" in old or (old.get("worktree") and str(found.label).startswith("end of headway"))
    project = ProjectFiles(
        found.project.errors,
        old.get("resolvedErrors", {}),
        old.get("pins"),
        old.get("laterPins", {}),
        old.get("settings", {}),
        old.get("ignoresItself") is False,
    )
    return found._replace(
        label=triggers.END_OF_WORKTREE if is_last else found.label and hide_unmistakable(found.label),
        owner=owner,
        place=_place_of(owner),
        worktree=old.get("worktree"),
        branch=old.get("branch"),
        commit=old.get("commit"),
        files=found.files and _snapshot(old),
        project=ProjectFiles(**without_secrets(project._asdict(), hide_unmistakable)),
        turn=_turn(folder, old) if old.get("owner") else None,
        restore_of=old.get("restoreOf"),
        touched=old.get("touched", []),
        uncommitted=old.get("uncommitted"),
    )


def _place_of(owner: str | None) -> str:
    """A conversation's id has colons. Its place was not stored, so only that conversation sees the turn."""
    return LOCAL if owner and ":" not in owner else ""


def _snapshot(old: Json) -> Snapshot:
    return Snapshot(old["tree"], old.get("leftOut") or {}, old.get("usualMode", 0o644), old.get("modes", {}))


def _turn(folder: Folder, old: Json) -> Turn:
    before, after, undone = old.get("before", EMPTY_TREE), old.get("after", EMPTY_TREE), old.get("undone")
    unnamed = []
    # What its commands named was not stored, so outside Headway's worktrees only edits are taken as its own.
    is_in_own_worktree = folder.store.has(f"{LAST_SEEN}/{old.get('worktree')}.json")
    if ("edited" in old or old.get("unsure")) and not is_in_own_worktree:
        with suppress(ProjectError):
            changes = Objects(folder.store).compare(before, after).items()
            unnamed = [path for path, (_, now) in changes if now and path not in old.get("edited", [])]
    return Turn(
        before,
        after,
        old.get("modesAfter", {}),
        unnamed,
        dict.fromkeys(old.get("shared", []), "somebody else changed it too") | old.get("kept", {}),
        old.get("unsaved", {}) | old.get("ignoredGone", {}),
        [
            GitMove(each["command"], each["wayBack"], each["paths"], each["count"], each["only"])
            for each in old.get("fromGit", [])
        ],
        TurnChange(**old["change"]) if "change" in old else None,
        old.get("endedAt"),
        Undone(undone["at"], undone["paths"], undone.get("inPart", False)) if undone else None,
    )


def _convert_open_turns(folder: Folder) -> None:
    """A turn that was killed before the upgrade. Its last activity is when its file was last written."""
    for name in folder.store.list(TURNS):
        files = TurnFiles(folder, name.removesuffix(".json"))
        if "named" not in (old := folder.store.read_or_empty(f"{TURNS}/{name}")):
            continue
        at = os.stat(folder.store.path(TURNS, name)).st_mtime_ns
        files.clear_log()
        files.log(ToolCall(at, targets=old["named"], is_command=old["ranCommands"]))
        owner = old.get("owner") or folder.store.read_or_empty(f"{DETAILS}/{old['checkpoint']}").get("owner")
        turn = OpenTurn(old["checkpoint"], str(owner), _place_of(owner), str(owner), old["worktree"])
        open_turns.write(
            files,
            turn._replace(
                start=_snapshot(old) if old["tree"] else None,
                began_at=old.get("beganAt", 0),
                head=Position(*old["head"])._asdict() if old.get("head") else None,
                unsaved=old.get("ignored", {}),
                claimed=old["claimed"],
                has_run_commands=old["ranCommands"],
            ),
        )


def _convert_last_seen(folder: Folder) -> None:
    for name in (f"{LAST_SEEN}/{each}" for each in folder.store.list(LAST_SEEN)):
        if (old := folder.store.read_or_empty(name)).get("leftOut") is not None:
            folder.store.write(name, to_stored(_snapshot(old)) | {"commit": old["commit"]})


def _convert_restore_log(folder: Folder) -> None:
    """Its headlines held labels, and are dropped."""

    def converted(old: Json) -> Json:
        endings = {"were undone": "undo", "made again": "redo"}
        action = next((each for end, each in endings.items() if old["headline"].endswith(end)), "restore")
        saved = folder.store.read_or_empty(f"{DETAILS}/{old.get('checkpoint')}")
        kept = {key: old.get(key) for key in ("at", "worktree", "paths", "by", "checkpoint")}
        return kept | {"action": action, "owner": saved.get("owner"), "place": saved.get("place", "")}

    entries = folder.store.read_or_empty(RESTORE_LOG).get("restores", [])
    if any("headline" in each for each in entries):
        folder.store.write(RESTORE_LOG, {"restores": list(map(converted, entries))})


def _hide_secrets(folder: Folder) -> None:
    """Only the unmistakable forms, since a false match would damage the only copy."""

    def clean(directory: Directory, names: list[str]) -> None:
        for name in names:
            stored = directory.read_or_empty(name)
            if (cleaned := without_secrets(stored, hide_unmistakable)) != stored:
                directory.write(name, cleaned)

    store = folder.store
    clean(store, [pin_file.FILE, *(f"{CHECKPOINTS}/{each}" for each in store.list(CHECKPOINTS))])
    for inside in (*WITH_TEXT, f"{COPIES}/{CHECKPOINTS}", f"{COPIES}/{DETAILS}"):
        clean(folder, [os.path.join(inside, each) for each in folder.list(inside)])


def _move_objects(folder: Folder) -> None:
    old, store = Path(folder.path(OBJECTS_IN_PROJECT)), folder.store
    if not old.is_dir():  # Another process was quicker.
        return
    (objects := Objects(store)).create()
    for loose in old.glob("objects/??/" + "?" * 38):
        if not objects.is_loose(loose.parent.name + loose.name):
            store.write_bytes(f"git/objects/{loose.parent.name}/{loose.name}", loose.read_bytes())
    for pack in old.glob("objects/pack/*.pack"):
        objects.git("unpack-objects", "-q").output(pack.read_bytes())
    # A tree that no checkpoint here names may belong to one that is committed on another branch.
    refs = [*old.glob("refs/kept/*"), *old.glob("packed-refs")]
    kept = {tree for each in refs for tree in re.findall("[0-9a-f]{40}", each.read_text())}
    named = {store.read_or_empty(f"{DETAILS}/{name}").get("tree") for name in store.list(DETAILS)}
    store.write(UNCLAIMED, store.read_or_empty(UNCLAIMED) | dict.fromkeys(kept - named))
    shutil.rmtree(old)
