"""The routes that show a diff, and the only ones that change files: a restore, an undo and a redo."""

from collections.abc import Callable

from aiohttp import web

from headway.connectors.web.sources import Sources, Subject
from headway.errors import HeadwayError
from headway.memory.session_record import SessionRecord
from headway.project.checkpoints import undoing
from headway.project.checkpoints.folder_lock import TurnIsRunning
from headway.project.checkpoints.previews import OutdatedPreview, Restore
from headway.project.project import Project
from headway.status.notices import page_of
from headway.status.workspace import Workspace
from headway.store import conversations
from headway.types import Json

DIFF_CHARACTERS = 200_000
REMOVED = "This conversation's worktree was removed. Its next message brings it back."


async def checkpoint(sources: Sources, request: web.Request) -> Json:
    def look(project: Project) -> Json:
        found = project.find_checkpoint(request.match_info["name"])
        preview = project.preview_restore(found.name, files=bool(found.tree))
        sources.previewed[found.name] = preview.fingerprint
        return _diff_json(project.diff(found.name)) | _restore_json(preview)

    return await (await _workspace(sources, request)).write(look)


async def turn(sources: Sources, request: web.Request) -> Json:
    """A turn that cannot be undone, or redone, still has a diff."""
    subject = await sources.subject(request)

    def look(project: Project) -> Json:
        found = project.find_checkpoint(request.match_info["name"])
        try:
            if _lacks_worktree(sources, subject):
                raise HeadwayError(REMOVED)
            preview = _restore_json(project.preview_undo(found.name, redo="redo" in request.query))
        except HeadwayError as error:
            preview = {"warnings": [], "groups": {}, "verdict": str(error)}
        return _diff_json(undoing.patch_of(project.folder, found)) | preview | {"title": found.title}

    return await sources.workspace(subject).write(look)


async def restore(sources: Sources, request: web.Request) -> Json:
    def act(project: Project) -> Restore:
        found = project.find_checkpoint(request.match_info["name"])
        expected = request.query.get("preview", sources.previewed.pop(found.name, None))
        return project.restore(
            found.name, files=bool(found.tree), expected=expected, by=page_of(request.match_info["id"])
        )

    return await _change(sources, request, act)


async def undo(sources: Sources, request: web.Request) -> Json:
    name, expected = request.match_info["name"], request.query.get("preview")
    is_redo, by = request.match_info["action"] == "redo", page_of(request.match_info["id"])
    return await _change(
        sources, request, lambda project: project.undo(name, redo=is_redo, expected=expected, by=by)
    )


async def _change(sources: Sources, request: web.Request, act: Callable[[Project], Restore]) -> Json:
    if isinstance(await sources.subject(request), SessionRecord):
        raise web.HTTPForbidden(
            text="The page only shows plain Claude Code's sessions. Use `headway undo` there."
        )
    workspace = await _workspace(sources, request)
    try:
        return _restore_json(await workspace.write(act))
    except OutdatedPreview as outdated:
        sources.previewed[outdated.preview.checkpoint.name] = outdated.preview.fingerprint
        raise web.HTTPPreconditionFailed(text=str(outdated)) from None
    except TurnIsRunning as refusal:
        names = [await _named(sources, each, request.match_info["id"]) for each in refusal.conversations]
        raise TurnIsRunning(names) from None


async def _named(sources: Sources, key: str, own: str) -> str:
    if key == own:
        return "this conversation"
    loaded = await sources.store.run(conversations.load, key)
    return f"“{loaded[0].title}” ({loaded[0].address.platform})" if loaded and loaded[0].title else key


async def _workspace(sources: Sources, request: web.Request) -> Workspace:
    if _lacks_worktree(sources, subject := await sources.subject(request)):
        raise web.HTTPConflict(text=REMOVED)
    return sources.workspace(subject)


def _lacks_worktree(sources: Sources, subject: Subject) -> bool:
    record = None if isinstance(subject, SessionRecord) else subject.conversation
    return bool(record and record.worktree and not (sources.workspace(subject).base or record.folder))


def _diff_json(patch: str) -> Json:
    return {"diff": patch[:DIFF_CHARACTERS], "diff_is_cut": len(patch) > DIFF_CHARACTERS}


def _restore_json(restore: Restore) -> Json:
    return {
        "state_changes": restore.state_changes,
        "written": restore.written,
        "deleted": restore.deleted,
        "kept": restore.kept,
        "warnings": restore.warnings,
        "groups": restore.groups(),
        "verdict": restore.verdict(),
        "fingerprint": restore.fingerprint,
        "undo": restore.undo.name if restore.undo else None,
        "undo_title": restore.undo.title if restore.undo else None,
    }
