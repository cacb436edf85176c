"""Gathering a status with no gateway: from the store, from a transcript, or from the current folder."""

import asyncio
import codecs
import os
import time
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from headway.app.installation import Installation
from headway.context.locating import SESSION_VARIABLE, find_transcript, transcripts
from headway.context.meter import Meter
from headway.context.transcript import measure
from headway.errors import HeadwayError
from headway.memory.access import in_the_shell
from headway.plugin import context_window
from headway.project.checkpoints import triggers
from headway.project.checkpoints.access import Access
from headway.project.folder import Folder, ProjectError
from headway.project.project import Project
from headway.replies import words
from headway.replies.reply import Code, Reply
from headway.status import listing
from headway.status.notices import HEADLINES
from headway.status.report import StatusReport
from headway.status.view import status_reply
from headway.status.workspace import Workspace, Workspaces
from headway.store import conversations
from headway.store.records import Session


def of_transcript(path: Path, window: int | None) -> StatusReport:
    try:
        meter = measure(path)
    except OSError as error:
        raise HeadwayError(f"Cannot read {path}: {error.strerror}.") from error
    if not (meter.session_id or meter.prompts or meter.messages or _is_json_lines(path)):
        raise HeadwayError(f"{path} has no rows of Claude Code's. It must be JSON Lines, saved as UTF-8.")
    return StatusReport(path.name, _session(meter, window))


def _is_json_lines(path: Path) -> bool:
    """Or is yet to be: its first row may be only half written."""
    with path.open("rb") as file:
        return file.read(100).removeprefix(codecs.BOM_UTF8).lstrip()[:2] in (b"", b"{", b'{"')


def of_conversations(
    config_file: Path | None, state_dir: Path | None, database: str | None
) -> list[StatusReport]:
    installation = Installation.find(config_file, state_dir, database, needs_config=False)
    if not installation.has_store:
        return []
    with closing(installation.open_store()) as store, closing(Workspaces()) as workspaces:
        listed, is_running = store.run_here(conversations.most_urgent), installation.gateway_is_running(store)
        return asyncio.run(
            listing.describe(listed, installation.config, workspaces, installation.state, is_running, None)
        )


def of_this_folder(window: int | None, session_id: str | None) -> StatusReport:
    asked_at, folder = time.time(), Folder.find(".", or_repository=True)
    access = Access(may_see=in_the_shell(Path.cwd()).may_see)
    with closing(Workspace(Path.cwd())) as workspace:
        snapshot, project = asyncio.run(workspace.look(None, access))
    # Claude Code also leaves transcripts in which nothing was said.
    paths = transcripts(".") or transcripts(folder.root)
    inside = [each for each in paths if Path(each).stem == os.environ.get(SESSION_VARIABLE)]
    meters = map(measure, filter(None, [find_transcript(session_id)]) if session_id else inside or paths)
    meter = next((each for each in meters if each.prompts or each.messages), None)
    session = _session(meter, window) if meter else None
    return StatusReport(
        os.path.basename(folder.root), session, workspace=snapshot, project=project, asked_at=asked_at
    )


def reply_for(described: list[StatusReport]) -> Reply:
    """One in full, or several as a table."""
    if len(described) == 1:
        title = " · ".join(filter(None, map(described[0].to_json().get, ("id", "title"))))
        return status_reply(replace(described[0], title=title or described[0].title), in_chat=False)
    width = max(len(each.to_json()["id"]) for each in described)
    tips = dict.fromkeys(f"💡 {tip.text}: {tip.command}" for each in described for tip in each.tips)
    return Reply(code=Code(text="\n".join([*(_row(each, width) for each in described), *tips])))


def checkpoint_this_project() -> None:
    """Only where there is a project already: asking for a status leaves no new folder behind."""
    if (folder := Folder.find(".")).exists():
        with suppress(ProjectError):
            Project(folder).auto_checkpoint(triggers.USER_STATUS)


def _session(meter: Meter, window: int | None) -> Session:
    meter = meter._replace(limits=None, model_window=window) if window else meter
    meter = meter._replace(model_window=meter.model_window or context_window.known(meter))
    return Session(id=meter.session_id or "", conversation="", meter=meter)


def _row(facts: StatusReport, width: int) -> str:
    about, reading = facts.to_json(), None if facts.is_expired else facts.reading
    unmeasured = "no active session" if facts.is_expired or not facts.session else "N/A"
    parts = [
        about["title"] and f"“{about['title']}”",
        words.gauge_line(reading) if reading else unmeasured,
        reading and HEADLINES.get(reading.level),
        "stale" if reading and facts.is_stale else "",
        about["activity"],
        f"{facts.queued} queued" if facts.queued else "",
        facts.workspace and (facts.workspace.path if facts.plain else facts.workspace.branch),
        facts.project and facts.project.phase_title,
    ]
    return f"{about['id']:<{width}}  {' · '.join(map(str, filter(None, parts)))}"
