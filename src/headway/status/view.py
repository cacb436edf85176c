"""A status as a reply. What is not known is left out."""

import time

from headway.context.usage import ContextUsage
from headway.plugin import context_window
from headway.project.summary import Tip
from headway.replies import words
from headway.replies.reply import Line, Moment, Mono, Reply, Section, mono, say
from headway.status.notices import CONTEXT_BUTTONS, HEADLINES, warning_lines
from headway.status.report import StatusReport, activity_of, standing_of
from headway.store.records import Session

NO_SESSION = "No active session in this channel."
HANDOFFS_SHOWN = 3
LONGEST_PACE = 100  # Turns. A guess beyond this says nothing.


def status_reply(facts: StatusReport, in_chat: bool = True) -> Reply:
    live = None if facts.is_expired else facts.session
    sections: dict[str, list[Line]] = {
        "Connection": _connection(facts),
        "Session": _session(facts, live) if live else _no_session(facts, in_chat),
        "Context Window": _context(facts, live, in_chat) if live else [],
        "Handoffs": _handoffs(facts),
        "Workspace": _workspace(facts),
        "Project": _project(facts),
        "Configuration": _configuration(facts, live),
        "Tips": [[f"💡 {tip.text}: ", mono(_command_of(tip, facts, in_chat))] for tip in facts.tips],
    }
    return Reply(
        icon="📊",
        title=f"{facts.title} Status",
        sections=[Section(title=title, lines=lines) for title, lines in sections.items() if lines],
        level=facts.reading.level if live and facts.reading else None,
        buttons=CONTEXT_BUTTONS if live and in_chat and not live.ended else [],
    )


def short_status(facts: StatusReport) -> Reply:
    reading = None if facts.is_expired else facts.reading
    if reading:
        parts = [words.gauge_line(reading), HEADLINES.get(reading.level), "stale" if facts.is_stale else ""]
    else:
        parts = ["Context not measured yet" if facts.session and not facts.is_expired else NO_SESSION]
    branch = facts.workspace and facts.workspace.branch
    line: Line = [" · ".join(filter(None, [f"📊 {facts.title}", *parts]))]
    if branch:
        line += [" · ", mono(branch)]
    return say(*line, level=reading and reading.level)


def _command_of(tip: Tip, facts: StatusReport, in_chat: bool) -> str:
    if tip.chat_command and facts.uses_plugin:
        return tip.chat_command.replace("!", "/headway:")
    return (in_chat and tip.chat_command) or tip.command


def _connection(facts: StatusReport) -> list[Line]:
    if (link := facts.link) is None:
        return []
    lines: list[Line] = [["🟢 connected" if link.connected else "⚪ not running"]]
    lines += _facts(
        ("Bot", link.bot_name),
        ("Uptime", link.since and words.duration(time.time() - link.since)),
        ("Worker", facts.conversation and facts.conversation.worker),
    )
    return lines


def _no_session(facts: StatusReport, in_chat: bool) -> list[Line]:
    if not (in_chat or facts.conversation):
        return [["Nothing has been asked yet, so the context is not measured."]]
    lines: list[Line] = [[NO_SESSION if in_chat else "No active session. The next prompt starts one."]]
    if facts.session:
        lines.append(["The last one expired: ", mono(facts.session.id)])
    return lines + _facts(("Queued", facts.queued))


def _session(facts: StatusReport, session: Session) -> list[Line]:
    meter = session.meter
    is_open = facts.conversation is not None and not session.ended
    until = time.time() if is_open else meter.active_at
    prompts = f" ({words.plural(meter.prompts, 'prompt')})" if meter.prompts else ""
    activity = facts.conversation and activity_of(facts.conversation)
    running = is_open and facts.link and facts.link.connected
    return _facts(
        ("ID", session.id and mono(session.id)),
        ("State", running and activity != "idle" and activity),
        ("Background tasks", running and facts.conversation and facts.conversation.background_tasks),
        ("Queued", facts.queued),
        ("Ended by", session.ended),
        ("Started", meter.started_at and Moment(at=meter.started_at)),
        ("Duration", meter.started_at and until and words.duration(until - meter.started_at)),
        ("Last activity", meter.active_at and Moment(at=meter.active_at)),
        ("Messages", f"{meter.messages:,}{prompts}" if session.counted_from_start else "N/A"),
        (
            "Cost",
            meter.spend
            and words.dollars(meter.spend.cost) + (" since the import" if session.imported else ""),
        ),
    )


def _context(facts: StatusReport, session: Session, in_chat: bool) -> list[Line]:
    meter, reading = session.meter, facts.reading
    if reading is None:
        return [["N/A: no model call has been measured yet."]]
    notes = (["estimate, until the next call"] if reading.estimated else []) + (
        ["window assumed"] if reading.window_assumed else []
    )
    lines: list[Line] = [
        [words.gauge(reading) + (f" ({'; '.join(notes)})" if notes else "")],
        [f"{reading.percent_remaining}% remaining"],
    ]
    if facts.uses_plugin and (distance := context_window.distance(reading)):
        lines.append([f"{distance}, at {reading.compacts_at:,} ({'; '.join(['estimate', *_pace(reading)])})"])
    elif point := _compaction_point(reading, is_reported=meter.limits is not None):
        lines.append([point])
    if meter.model_window and meter.model_window > reading.window:
        lines.append([f"The model's own window is {meter.model_window:,}"])
    if facts.handoff_at:
        lines.append([f"Next automatic handoff at {facts.handoff_at:,}"])
    lines += warning_lines(reading, in_chat, facts.uses_plugin)[: 1 if session.ended else None]
    if last := meter.compaction:
        count = words.plural(meter.compactions, "compaction") + (
            ", inferred" if last.trigger == "inferred" else ""
        )
        lines.append([f"Context compacted: {words.shrinkage(last, meter.estimated)} ({count})"])
    if meter.measured_at:
        lines.append(
            ["Last updated: ", Moment(at=meter.measured_at), *([" (stale)"] if facts.is_stale else [])]
        )
    return lines


def _pace(reading: ContextUsage) -> list[str]:
    turns = reading.turns_left or 0
    return [f"about {words.plural(turns, 'turn')} at this pace"] if 0 < turns <= LONGEST_PACE else []


def _compaction_point(reading: ContextUsage, is_reported: bool) -> str | None:
    pace = "".join(_pace(reading))
    if reading.compacts_at:
        return f"Auto-compact at {reading.compacts_at:,}" + (pace and f" ({pace})")
    return "No compaction ahead of time" + (pace and f" (full in {pace})") if is_reported else None


def _handoffs(facts: StatusReport) -> list[Line]:
    handoffs = facts.conversation.handoffs if facts.conversation else []
    lines: list[Line] = []
    for each in handoffs[-HANDOFFS_SHOWN:]:
        size = f" at {each.tokens:,} tokens" if each.tokens else ""
        how = ("automatic" if each.automatic else "on request") + (", no note" if not each.with_note else "")
        old, new = mono(each.from_session[:8]), mono(each.to_session[:8])
        lines.append([Moment(at=each.at), ": ", old, " → ", new, f"{size} ({how})"])
    if len(handoffs) > HANDOFFS_SHOWN:
        lines.append([f"{len(handoffs)} in all"])
    return lines


def _workspace(facts: StatusReport) -> list[Line]:
    if (snapshot := facts.workspace) is None:
        return []
    if (own := facts.conversation and facts.conversation.worktree) and not own.exists:
        return [["The worktree of ", mono(own.branch), " is removed. The next message brings it back."]]
    lines: list[Line] = []
    if snapshot.at is None:
        lines.append(["Uncommitted changes: N/A (git has not answered yet)"])
    elif snapshot.changes is not None:
        if snapshot.branch:
            lines.append(
                [
                    "Branch: ",
                    mono(snapshot.branch),
                    *([" (no commits yet)"] if snapshot.commit is None else []),
                ]
            )
        else:
            lines.append(["Branch: detached at ", mono(snapshot.commit)])
        if standing := standing_of(snapshot.changed(behind=None)):  # The distance has its own line.
            lines[-1].append(f" ({standing})")
        age = (
            f" (as of {words.duration(time.time() - snapshot.at)} ago)"
            if snapshot.at < facts.asked_at
            else ""
        )
        lines.append([f"Uncommitted changes: {snapshot.changes:,}{age}"])
        if snapshot.base:
            lines.append(
                [
                    f"{words.plural(snapshot.ahead or 0, 'commit')} ahead of ",
                    mono(snapshot.base),
                    f", and {snapshot.behind:,} behind",
                ]
            )
    return lines + _facts(("Git", snapshot.problem), ("Path", snapshot.path))


def _project(facts: StatusReport) -> list[Line]:
    if (project := facts.project) is None:
        return []
    done = f"{project.completed_chunks} done" if project.completed_chunks else None
    lines = _facts(
        ("Problem", project.problem),
        ("Phase", project.phase_title),
        (
            "Chunk",
            f"{project.chunk} ({done})"
            if project.chunk and done
            else project.chunk or (done and f"none ({done})"),
        ),
        ("Errors", project.error_count),
        ("Next step", project.next_step),
        ("Mode", project.chosen_mode),
        ("Scores", project.score_line),
    )
    if last := project.last_checkpoint:
        title: Line = [mono(last.title()), ", "] if last.label else []
        lines.append(["Last checkpoint: ", *title, Moment(at=last.created_at)])
    return lines


def _configuration(facts: StatusReport, session: Session | None) -> list[Line]:
    if session and (setup := session.setup):
        servers = (
            name if state == "connected" else f"{name} ({state})" for name, state in setup.mcp_servers.items()
        )
        lines = _facts(
            ("Model", setup.model),
            ("Model from the next message", facts.pending_model),
            ("Permissions", setup.permission_mode),
            ("MCP Servers", ", ".join(servers)),
        )
        return [*lines, ["(as of the last turn)"]] if facts.is_cold else lines
    if session and session.meter.model:
        return _facts(("Model", session.meter.model))
    if (agent := facts.agent) is None:
        return []
    model = agent.model_for(facts.conversation.model if facts.conversation else None)
    lines = _facts(
        ("Model", model),
        ("Permissions", agent.permission_mode),
        ("MCP Servers", ", ".join(agent.mcp_servers)),
    )
    return [*lines, ["(as configured; nothing is running yet)"]]


def _facts(*pairs: tuple[str, object]) -> list[Line]:
    return [
        [f"{name}: ", value if isinstance(value, Mono | Moment) else str(value)]
        for name, value in pairs
        if value
    ]
