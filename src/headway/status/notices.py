"""What Headway says unasked. It goes to people, never to the model."""

import time
from collections.abc import Sequence

from headway.agent.events import Cause, Failure
from headway.budgets import OverBudget, Standing, waiting_until
from headway.context.meter import Meter
from headway.context.usage import ContextUsage, Level
from headway.project.checkpoints.checkpoint import TurnChange
from headway.project.checkpoints.restore_log import LoggedRestore
from headway.replies import words
from headway.replies.reply import Button, Code, Line, Moment, Mono, Reply, mono, say, say_lines
from headway.replies.words import short_tag
from headway.store.records import InboxMessage, host_of
from headway.types import Json

CONTEXT_BUTTONS = [
    Button(label="Checkpoint", command="!checkpoint"),
    Button(label="Compact", command="!compact"),
    Button(label="Handoff", command="!handoff"),
    Button(label="Reset", command="!reset ask", danger=True),
]
HEADLINES = {
    Level.FILLING: "ℹ️ Context filling up",
    Level.WARNING: "⚠️ WARNING: Approaching context limit",
    Level.CRITICAL: "⚠️ CRITICAL: Auto-compact imminent",
}
FAILURES: dict[Cause, Line] = {
    Cause.NO_LOGIN: [
        "Claude Code is not logged in. On the agent's machine, run ",
        mono("claude /login"),
        ", or set ANTHROPIC_API_KEY and restart Headway.",
    ],
    Cause.BAD_KEY: [
        "The API key or login was rejected. Correct ANTHROPIC_API_KEY and restart Headway, or log in again."
    ],
    Cause.NO_CREDIT: ["The account has run out of credit. Add credit in the Anthropic Console."],
    Cause.RATE_LIMIT: ["The rate limit held through every retry. Wait a little."],
    Cause.OVERLOADED: ["The model's service is overloaded or down. Try again shortly."],
    Cause.NO_MODEL: ["The model was not found. Choose another with ", mono("!model NAME"), "."],
    Cause.TOO_LONG: [
        "The prompt is too long for the context. Use ",
        mono("!compact"),
        " or ",
        mono("!handoff"),
        ".",
    ],
    Cause.MAX_TURNS: [
        "The agent reached its ",
        mono("max_turns"),
        " limit. Tell it to continue, or raise the limit.",
    ],
    Cause.NO_START: ["Claude Code could not start. ", mono("headway doctor"), " checks the usual causes."],
    Cause.DIED: ["The agent's process died. The session is kept, and the next message resumes it."],
    Cause.OTHER: ["The turn failed."],
}
DETAIL_CHARACTERS = 600
MESSAGES_QUOTED = 20
CUT_RUN = (
    "Headway was stopped during this run. Some of it may have been done, and it is not run again unasked."
)
READ_EMOJI = "👍"
FILES_STAY = (
    "Working files do not move by themselves: unless the folder is shared, "
    "push the work from the old machine and have the agent pull it."
)


def warning_lines(reading: ContextUsage, in_chat: bool = True, with_plugin: bool = False) -> list[Line]:
    if reading.level is Level.OK:
        return []
    lines: list[Line] = [[HEADLINES[reading.level]]]
    if reading.level is not Level.FILLING:
        when = "now" if reading.level is Level.CRITICAL else "at the next good moment"
        ways: Line = [mono("!handoff"), " or ", mono("!compact")] if in_chat else [mono("/compact")]
        pin = mono("!pin" if in_chat else "/headway:pin" if with_plugin else "headway pin")
        lines.append(["Use ", *ways, f" {when}, and ", pin, " what must not be forgotten."])
    return lines


def warning(reading: ContextUsage) -> Reply:
    headline, *advice = warning_lines(reading)
    point = f" · auto-compact at {reading.compacts_at:,}" if reading.compacts_at else ""
    return say_lines(
        headline, [words.gauge_line(reading) + point], *advice, buttons=CONTEXT_BUTTONS, level=reading.level
    )


def compacted(meter: Meter) -> Reply:
    assert meter.compaction
    sizes = words.shrinkage(meter.compaction, meter.estimated)
    return say(f"🗜️ Context compacted: {sizes} · {words.plural(meter.compactions, 'compaction')} so far")


def failed(
    failure: Failure, message: InboxMessage | None, with_detail: bool, rate_limit: Json | None
) -> Reply:
    """`rate_limit` is the subscription's state, as Claude Code last reported it."""
    again: Line = [" ", _how_to_retry(message), " runs it again."] if message and message.job else []
    if isinstance(failure, OverBudget):
        text = f"💸 {failure.detail} Commands that call no model still work."
        return _with_lift([text, *again], failure.standing, [_retry(message)] if message else [])
    if failure.cause in (Cause.REFUSED, Cause.TIMEOUT):
        return say(f"❌ {failure.detail}", *again)
    detail = failure.detail.strip()[:DETAIL_CHARACTERS] if with_detail else ""
    buttons = [_retry(message)] if message and failure.cause is not Cause.MAX_TURNS else []
    line = (failure.cause is Cause.RATE_LIMIT and _used_up(rate_limit)) or FAILURES[failure.cause]
    return say("❌ ", *line, *again, code=Code(text=detail) if detail else None, buttons=buttons)


def waiting_for_budget(subject: Line, standing: Standing) -> Reply:
    assert standing.renews_at
    return _with_lift(["💸 ", *subject, f" is {waiting_until(standing.renews_at)}. {standing}"], standing, [])


def _with_lift(line: Line, standing: Standing, buttons: list[Button]) -> Reply:
    if standing.whose is None:
        return say(*line, buttons=buttons)
    command, amount = f"!lift {standing.offer} {standing.whose}".strip(), words.dollars(standing.offer)
    return say_lines(
        line,
        [f"An approver can add {amount} for today with ", mono(command), "."],
        buttons=[Button(label=f"Add {amount} today", command=command), *buttons],
    )


def _used_up(rate_limit: Json | None) -> Line:
    match rate_limit:
        case {"status": "rejected", "resetsAt": int(at) | float(at), **others} if at > time.time():
            kind = str(others.get("rateLimitType"))
            span = (
                "weekly " if kind.startswith("seven_day") else ("five-hour " if kind == "five_hour" else "")
            )
            return [f"The subscription's {span}limit is used up. It resets: ", Moment(at=at)]
    return []


def failure_in_words(failure: Failure) -> str:
    """For a run's record."""
    own = {Cause.STOPPED: "It was cancelled.", Cause.SHUT_DOWN: CUT_RUN}.get(failure.cause, "")
    general = "".join(
        each.mono if isinstance(each, Mono) else str(each) for each in FAILURES.get(failure.cause, [])
    )
    return " ".join(filter(None, [own, general, failure.detail.strip()[:DETAIL_CHARACTERS]]))


def denied_unasked(tools: list[str]) -> str | None:
    names = ", ".join(dict.fromkeys(tools))
    return (
        f"🚫 Denied, because there was nobody to ask: {names}. allowed_tools can permit it."
        if tools
        else None
    )


def ending(failure: Failure | None) -> str | None:
    """For the footer of an answer."""
    if failure is None:
        return None
    return "⏹️ This answer was stopped." if failure.cause is Cause.STOPPED else "⚠️ This answer was cut short."


def retrying(status: int | None) -> Reply:
    if status == 429:
        problem = "The model's rate limit was hit"
    else:
        problem = (
            f"The model's service is overloaded or failing ({status})"
            if status
            else "The model cannot be reached"
        )
    return say(f"⏳ {problem}. Claude Code is retrying; ", mono("!stop"), " gives up.")


def silent(seconds: float) -> Reply:
    return say(
        f"⏳ Nothing has come from the model for {words.duration(seconds)}. ",
        mono("!stop"),
        " ends the turn.",
    )


def queued(message: InboxMessage, behind: str) -> Reply:
    return say(f"⏳ Queued behind {behind}: {quoted(message)}")


def read_by_agent(message: InboxMessage) -> Reply:
    return say(f"{READ_EMOJI} The agent has read {quoted(message)}.")


def interrupted(messages: Sequence[InboxMessage], held: Sequence[InboxMessage] = ()) -> Reply:
    """`messages` are those of one turn, and `held` were to follow it."""
    return say_lines(
        [f"⚠️ Headway was stopped while it worked on {quoted(*messages)}, so that was interrupted."],
        [
            "Some of it may have been done. It will not run again unless you send ",
            _how_to_retry(messages[0]),
            f". {quoted(*held)} waits for that too." if held else ".",
        ],
        buttons=[_retry(messages[0])],
    )


def stopped(unread: Sequence[InboxMessage], dropped: Sequence[InboxMessage], waiting: int) -> Reply:
    line: Line = [f"⏹️ Stopped, and dropped {quoted(*dropped)}." if dropped else "⏹️ Stopped."]
    if unread:
        line += [f" The agent had not got {quoted(*unread)} yet. ", _how_to_retry(unread[0]), " sends it."]
    if waiting:
        line.append(f" Next in the queue: {words.plural(waiting, 'message')}.")
    return say(*line, buttons=[_retry(each) for each in unread[:1]])


def too_early(message: InboxMessage) -> Reply:
    return say(
        f"☝️ You began {quoted(message)} before the agent's question appeared, so it is not taken as the "
        "answer. The agent reads it once the question is answered."
    )


def own_turn_interrupted() -> Reply:
    return say("⚠️ Headway was stopped while the agent was at work here. Ask it where things stand.")


def unanswered(seconds: float, message: InboxMessage | None) -> Reply:
    text = f"🚫 Nobody answered within {words.duration(seconds)}, so that is denied."
    if message is None:
        return say(text)
    return say(
        f"{text} ", _how_to_retry(message), f" runs {quoted(message)} again.", buttons=[_retry(message)]
    )


def skipped(messages: Sequence[InboxMessage], reason: str) -> Reply:
    lines: list[Line] = [[f"• {each.author_name or each.author}: {quoted(each)}"] for each in messages]
    if len(lines) > MESSAGES_QUOTED:
        lines[MESSAGES_QUOTED:] = [[f"and {len(lines) - MESSAGES_QUOTED:,} more"]]
    headline = f"⏭️ Headway skipped {words.plural(len(messages), 'old message')}, because {reason}."
    return say_lines([headline], *lines, ["Send again whatever is still wanted."])


def files_not_taken(names: list[str]) -> Reply:
    return say(
        "⚠️ A command takes no files, so the agent did not get ",
        mono(", ".join(names)),
        ". Send files with an ordinary message.",
    )


def expired(hours: float, session_id: str) -> Reply:
    return say(
        f"🕒 The last session expired after {hours:g} hours of quiet. This is a fresh one, with the brief. ",
        mono(command := f"!resume {session_id[:8]}"),
        " goes back to the old one.",
        buttons=[Button(label="Resume", command=command)],
    )


def transcript_gone(worker: str | None) -> Reply:
    text = "⚠️ The last session's transcript is gone. This is a fresh session, with the brief."
    return say_lines([text], ["It runs on ", mono(worker), f". {FILES_STAY}"]) if worker else say(text)


def transcript_mended() -> Reply:
    return say(
        "⚠️ Part of this session's transcript was never written, as happens on a full disk. "
        "The agent has the rest, and gets the brief, but may not remember its last steps."
    )


def moved(before: str, worker: str, has_worktree: bool) -> Reply:
    advice = f" {FILES_STAY}" if host_of(before) != host_of(worker) and not has_worktree else ""
    return say("🚚 The session resumed on ", mono(worker), f" from its stored transcript.{advice}")


def background_ended(tasks: int) -> Reply:
    return say(
        f"⚠️ {words.plural(tasks, 'background task')} ended unfinished, along with the agent's process."
    )


def files_changed(changes: list[TurnChange]) -> Reply:
    """The line and the buttons that end an answer."""
    name = changes[-1].checkpoint
    return Reply(
        footer="📝 " + " · ".join(map(str, changes)),
        buttons=[
            Button(label="Diff", command=f"!diff {name}"),
            Button(label="Undo", command=f"!undo {name}"),
        ],
    )


def restored(news: LoggedRestore, title: str | None, is_on_own_page: bool) -> Reply:
    where = "on this conversation's page" if is_on_own_page else "outside this conversation"
    return say(f"⏪ {news.headline(title)}, {where}. {news.paths}".strip())


def no_worker(message: InboxMessage) -> Reply:
    return say(
        f"⏳ No worker runs {message.address.agent} now, so {quoted(message)} is waiting. ",
        "It runs once ",
        mono("headway worker"),
        " is started for this agent.",
    )


def quoted(*messages: InboxMessage) -> str:
    return " and ".join(f"“{words.one_line(each.as_typed or '(files)', 80)}”" for each in messages)


def _how_to_retry(message: InboxMessage) -> Mono:
    """A run is named, because it posts outside its own conversation."""
    return mono(f"!retry {message.job}" if message.job else "!retry")


def _retry(message: InboxMessage) -> Button:
    return Button(label="Retry", command=f"!retry {short_tag(message.key)}")
