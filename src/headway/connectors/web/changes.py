"""The routes that show a diff, and the only ones that change files: a restore, an undo and a redo."""

from collections.abc import Sequence

from aiohttp import web

from headway.commands import diff
from headway.commands import restore as restoring
from headway.commands.caller import Caller, Preview
from headway.connectors.web.sources import Sources, Subject
from headway.errors import HeadwayError, Outdated
from headway.memory.session_record import SessionRecord
from headway.project.checkpoints.folder_lock import TurnIsRunning
from headway.project.project import Project
from headway.store import conversations
from headway.types import Json

REMOVED = "This conversation's worktree was removed. Its next message brings it back."


async def checkpoint(sources: Sources, request: web.Request) -> Json:
    return await _look(sources, request, "restore")


async def turn(sources: Sources, request: web.Request) -> Json:
    return await _look(sources, request, "redo" if "redo" in request.query else "undo")


async def restore(sources: Sources, request: web.Request) -> Json:
    return await _change(sources, request, "restore")


async def undo(sources: Sources, request: web.Request) -> Json:
    return await _change(sources, request, request.match_info["action"])


async def _look(sources: Sources, request: web.Request, action: str) -> Json:
    """The diff, and the action's preview. With `only`, the diff of that one file, at length."""
    subject = await sources.subject(request)
    name = request.match_info["name"]
    only = request.query.get("only")
    caller, has_folder = sources.caller(subject), not _lacks_worktree(sources, subject)

    def look(project: Project) -> Json:
        paths = [only] if only else []
        if action == "restore" and has_folder:
            shown: Json = diff.since(caller, project, name, only=paths).data
        else:
            shown = diff.of_checkpoint(caller, project, name, paths, has_folder).data
        if only:
            return shown
        try:
            if not has_folder:
                raise HeadwayError(REMOVED)
            preview: Json = _preview(request, action, caller, project).reply.data
        except HeadwayError as error:  # What cannot be undone or restored still has a diff.
            preview = {"warnings": [], "groups": {}, "verdict": str(error)}
        return preview | shown

    return await sources.workspace(subject).write(look)


async def _change(sources: Sources, request: web.Request, action: str) -> Json:
    """It takes the fingerprint of the whole preview, and in its body the files that were chosen, if any."""
    subject = await sources.subject(request)
    if isinstance(subject, SessionRecord):
        raise web.HTTPForbidden(
            text="The page only shows plain Claude Code's sessions. Use `headway undo` there."
        )
    if _lacks_worktree(sources, subject):
        raise web.HTTPConflict(text=REMOVED)
    if not (fingerprint := request.query.get("preview")):
        raise web.HTTPBadRequest(text="`preview` must be the fingerprint of a preview.")
    caller, only = sources.caller(subject), list(filter(None, (await request.text()).split("\0")))

    def act(project: Project) -> Json:
        # The part is planned first. It checks for itself that nothing has changed since then.
        chosen = _preview(request, action, caller, project, only)
        if (_preview(request, action, caller, project) if only else chosen).fingerprint != fingerprint:
            raise Outdated
        done: Json = chosen.carry_out().data
        return done

    try:
        return await sources.workspace(subject).write(act)
    except Outdated as outdated:
        raise web.HTTPPreconditionFailed(text=str(outdated)) from None
    except TurnIsRunning as refusal:
        names = [await _named(sources, each, request.match_info["id"]) for each in refusal.conversations]
        raise TurnIsRunning(names) from None


def _preview(
    request: web.Request, action: str, caller: Caller, project: Project, only: Sequence[str] = ()
) -> Preview:
    name = request.match_info["name"]
    if action == "undo":
        return restoring.undo(caller, project, name, only, everything="all" in request.query)
    return (
        restoring.redo(caller, project, name)
        if action == "redo"
        else restoring.restore(caller, project, name, only)
    )


async def _named(sources: Sources, key: str, own: str) -> str:
    if key == own:
        return "this conversation"
    loaded = await sources.store.run(conversations.load, key)
    return f"“{loaded[0].title}” ({loaded[0].address.platform})" if loaded and loaded[0].title else key


def _lacks_worktree(sources: Sources, subject: Subject) -> bool:
    record = None if isinstance(subject, SessionRecord) else subject.conversation
    return bool(record and record.worktree and not (sources.workspace(subject).base or record.folder))
