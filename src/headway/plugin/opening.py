"""What a session is told when it starts or is compacted, and the offer of recovery."""

import os

from headway.context.activity import Activity
from headway.context.events import Prompted, decode
from headway.context.transcript import rows
from headway.plugin import memo
from headway.plugin.installing import Installer
from headway.project import pins, resuming
from headway.project.folder import Folder
from headway.project.recovery import CURRENT, read_newer, read_recovery, record_session
from headway.project.state_file import warn_on_stderr
from headway.project.summary import Summary, summarise

UPDATED = "Its plugin was brought up to date. That takes effect when you next start Claude Code."


def open_session(
    folder: Folder, session_id: str, source: object, transcript: str
) -> tuple[str | None, str | None]:
    """Text for the model, and text for the person."""
    memo.forget_old()
    previous = str(read_newer(folder, CURRENT).get("sessionId") or "")
    summary = summarise(folder, warn_on_stderr) or Summary()
    problems = [summary.problem, UPDATED if source == "startup" and Installer(None).refresh() else None]
    problem = "\n".join(f"Headway: {each}" for each in problems if each) or None
    record_session(folder, session_id, None)
    if source in ("resume", "fork"):  # It still has what it was told.
        return None, problem
    pinned = pins.project_pins(folder)
    memo.remember(session_id, "pins", pinned or None)
    if source == "compact":
        return _brief(folder, pinned, session_id, transcript), problem
    if source == "clear" or not folder.exists():
        return pins.pin_news([], pinned), problem
    earlier = os.path.join(os.path.dirname(transcript), f"{os.path.basename(previous)}.jsonl")
    return _brief(folder, pinned, previous, earlier), "\n".join(
        filter(None, [problem, _offer(folder, summary)])
    )


def _brief(folder: Folder, pinned: list[str], session_id: str, transcript: str) -> str:
    from headway.project.brief import build_brief

    activity, request = Activity(), None
    if os.path.isfile(transcript):
        with open(transcript, "rb") as file:
            for row in rows(file):
                activity.see(row)
                request = event.text if isinstance(event := decode(row), Prompted) else request
    # The transcript can lag behind, and lack the prompt that set the compaction off.
    request = memo.recall(session_id, "request") or request
    return build_brief(folder, pinned, request, activity.open_tasks, activity.files)


def _offer(folder: Folder, summary: Summary) -> str | None:
    if (recovery := read_recovery(folder)) is None:
        return None
    facts = resuming.facts(recovery, summary)
    lines = [f"  {name}: {value}" for name, value in facts.items()]
    return "\n".join(["Headway can resume the last session, with /headway:resume.", *lines])
