"""How a turn ends, and what people are told: its answer, its failure, or that a crash cut it short."""

import logging
import time
from collections.abc import Sequence
from functools import partial

from headway.agent.events import Cause, Failure
from headway.chat import requests
from headway.engine import limits, prompts, remembering, turn_files
from headway.engine.active_turn import HandoffNote
from headway.engine.live import LiveConversation
from headway.engine.runs import must_wait
from headway.engine.turn import Purpose, Turn, distinct
from headway.replies import words
from headway.replies.reply import Button, Line, Reply, mono, say, say_lines
from headway.status import notices
from headway.store import drafts, inbox, jobs, outbox
from headway.store.records import (
    Address,
    ConversationState,
    Handoff,
    InboxMessage,
    Mark,
    MessageKind,
    Status,
    reply_from,
)
from headway.store.run_records import JobOutcome, JobStatus
from headway.store.signals import Measurement, StoredDraft

log = logging.getLogger(__name__)

MENTION_SECONDS = 60
NOTE_CHARACTERS = 20_000
# Without a delay, a gateway whose config has a larger budget than this worker's would resend the run at once.
PUT_BACK_SECONDS = 60
ASKED_FOR = (Cause.STOPPED, Cause.SHUT_DOWN)


def conclude(live: LiveConversation, turn: Turn, failure: Failure | None) -> None:
    active, following = live.turn, live.state.turn
    live.approvals.withdraw_all(of_turn_only=True)
    active.starting.cancel()
    if not (following and following.steering):
        live.cancel_sending()
        live.unread.clear()
    if following and following.number == turn.number:  # The first half of a handoff.
        assert live.session
        note, usage = "" if failure else active.draft.text[:NOTE_CHARACTERS], live.writer.usage
        active.handoff = HandoffNote(live.session, usage.tokens if usage else None, note)
        return
    active.ended_at = time.time()
    if (run := live.run) and run.job == turn.origin.message.job:
        if must_wait(failure) and turn.purpose is Purpose.ANSWER and run.folder is None:
            run.put_back = turn.origin.message.key  # The scheduler says that it waits.
            return
        run.cost = (run.cost or 0) + active.cost
        if turn.is_open_to_people:
            run.output = active.last_words or run.output
            run.fail(failure)
    match turn.purpose:
        case Purpose.ANSWER | Purpose.REPORT:
            _conclude_answer(live, turn, failure)
        case Purpose.COMPACT:
            _conclude_compaction(live, turn, failure)
        case Purpose.HANDOFF_OPENING if active.handoff:
            _conclude_handoff(live, turn, active.handoff, failure)
    if failure:
        _tell_failure(live, turn, failure)
    limits.review_context(live, turn.origin.address)
    if not (failure and failure.cause is Cause.BUDGET):
        live.aside(partial(limits.over_budget, live, is_under_way=False))
    if turn.inputs and not (failure and failure.cause in ASKED_FOR):
        outcome, seconds = failure.cause if failure else "ok", active.ended_at - active.opened_at
        log.info("Turn in %s: %s after %.1f s", live.record.id, outcome, seconds)
        measurement = Measurement(kind="turn", agent=live.agent.name, label=outcome, seconds=seconds)
        live.steps.after_commit(partial(live.services.gateway.measured, measurement))


def post_answer(
    live: LiveConversation,
    places: list[Address],
    footer: str | None = None,
    if_silent: str = "",
    buttons: Sequence[Button] = (),
    mention: str | None = None,
) -> None:
    """Post what the agent has said so far, in place of its draft."""
    draft, own_place = live.turn.take_draft(), live.turn.turn.origin.address
    if draft.text or if_silent or buttons:
        reply = Reply(markdown=draft.text or if_silent, footer=footer, buttons=list(buttons))
        for place in places:
            if place != own_place:
                live.work.post(reply, place)
        live.work.post(reply, own_place, draft.key, begun_at=draft.begun_at, mention=mention)
    elif draft.was_shown:
        reply = Reply(footer=_joined(draft.activity, footer) or "…", only_closes_draft=True)
        live.work.post(reply, own_place, draft.key, begun_at=draft.begun_at)


def end_run(live: LiveConversation) -> None:
    run, live.run = live.run, None
    if run and run.put_back:
        live.work.stage(jobs.put_back, run.job, run.put_back, time.time() + PUT_BACK_SECONDS)
    elif run:
        outcome = run.outcome(live.workspace.path, live.record, live.work.scrub)
        live.work.stage(jobs.change_while_active, run.job, outcome=outcome)


def report_files(live: LiveConversation, place: Address, cut_at: float | None = None) -> None:
    """For a turn that ended with no result, and so with no answer to carry the line."""
    ended_at = cut_at or time.time()  # The next message may arrive while the files are compared.

    def post(_: None) -> None:
        if changes := live.files.take_changes():
            live.work.post(notices.files_changed(changes), place, created_at=ended_at)
            live.work.mark(Mark(kind="turn", at=ended_at, changes=[each._asdict() for each in changes]))

    live.aside(partial(turn_files.finish, live, cut_at is not None), post)


def report_lost_tasks(live: LiveConversation, places: list[Address]) -> None:
    """`places` has an entry for each task."""
    for place in distinct(places):
        live.work.post(notices.background_ended(places.count(place)), place)


def _conclude_answer(live: LiveConversation, turn: Turn, failure: Failure | None) -> None:
    active, asked, changes = live.turn, turn.origin.message, live.files.take_changes()
    ending, files = notices.ending(failure), notices.files_changed(changes) if changes else Reply()
    run = _about_run(live, asked, files.footer) if asked.job else None
    usage, wanted = live.writer.usage, live.record.footer
    shows_gauge = usage and (wanted == "always" or (wanted == "low" and usage.is_low))
    # A warning follows the answer at once, and has the gauge too.
    gauge = words.gauge_line(usage) if usage and shows_gauge and not limits.is_warning_due(live) else None
    post_answer(
        live,
        turn.places,
        footer=_joined(
            ending, run, notices.denied_unasked(active.denied), active.summary, gauge, files.footer
        ),
        if_silent="Done, with nothing to say." if turn.inputs and not failure else "",
        buttons=files.buttons,
        mention=None if failure else _person_to_notify(live, turn),
    )
    label = ending if active.has_begun else None  # Else the history has no request for it to follow.
    live.work.mark(
        Mark(kind="turn", label=label, cost_usd=active.cost, changes=[each._asdict() for each in changes])
    )
    live.writer.end_turn(has_failed=failure is not None and failure.cause is not Cause.STOPPED)
    if failure and active.has_begun:
        remembering.keep_interruption(live, failure)
    for message in turn.inputs:
        prompts.discard_attachments(live, message)
    action = "Finished background work" if turn.purpose is Purpose.REPORT else "Answered a message"
    # Every conversation can read the project's files, so a call's command or path stays out of them.
    after = f", after {active.last_call.partition(':')[0]}" if active.last_call else ""
    live.note_action(f"{'A turn failed' if failure else action}{after}")


def _about_run(live: LiveConversation, asked: InboxMessage, files: str | None) -> str:
    run = live.run
    if run and files and not live.record.worktree:
        run.work = f"{files.removeprefix('📝 ')}, in {live.workspace.path}"
    work = f": {run.work}" if run and run.work and live.record.worktree else ""
    again = f" · !retry {asked.job} runs it again" if live.turn.denied else ""
    diff = " · a reply of !diff shows its changes" if files else ""
    return f"⏰ {asked.author_name}, {asked.job}{work}{diff}{again}"


def _conclude_compaction(live: LiveConversation, turn: Turn, failure: Failure | None) -> None:
    if live.turn.has_compacted and live.session:
        live.work.post(notices.compacted(live.session.meter), turn.origin.address)
        live.note_action("Compacted the context")
    elif failure is None:
        reason = live.turn.compaction_error or "there is too little to compact"
        live.work.post(say(f"❌ Nothing was compacted: {reason}"), turn.origin.address)


def _conclude_handoff(live: LiveConversation, turn: Turn, note: HandoffNote, failure: Failure | None) -> None:
    """The new session is adopted only now. Until then, even a crash leaves the old one in use."""
    old, new, place = note.old_session, live.session, turn.origin.address
    if failure or new is None:
        live.writer.abandon_handoff(old)
        live.aside(live.process.stop)
        if not (failure and failure.cause in ASKED_FOR):  # Whoever stopped it says what happens next.
            live.work.post(say("⚠️ The handoff did not complete, so the old session stays in use."), place)
        return
    handoff = Handoff(
        at=time.time(),
        from_session=old.id,
        to_session=new.id,
        tokens=note.tokens,
        automatic=not turn.inputs,
        with_note=bool(note.text),
    )
    live.writer.complete_handoff(old, handoff)
    lines: list[Line] = [["🤝 Handed off from ", mono(old.id[:8]), " to ", mono(new.id[:8]), "."]]
    if usage := live.writer.usage:
        lines.append([words.gauge_line(usage)])
    if not note.text:
        lines.append(["The old session could not write its note, so the new one has the brief alone."])
    if limits.is_handoff_due(live):
        live.writer.stop_automatic_handoffs()
        lines.append(
            ["It is already past ", mono("handoff.at_percent"), ", so it will not hand off by itself."]
        )
    live.work.post(say_lines(*lines, markdown=live.turn.draft.text), place)
    live.note_action("Handed off to a fresh session")


def _tell_failure(live: LiveConversation, turn: Turn, failure: Failure) -> None:
    if (trigger := turn.origin.message.trigger) and trigger.is_quiet:
        return
    place = turn.reply_address
    if failure.cause is Cause.SHUT_DOWN:
        cut = turn.open_inputs
        live.work.post(notices.interrupted(cut) if cut else notices.own_turn_interrupted(), place)
    elif failure.cause is not Cause.STOPPED:  # Whoever stopped it says so.
        with_detail = live.agent.on(place.platform).output.errors
        rate_limit = live.session.rate_limit if live.session else None
        notice = notices.failed(failure, next(iter(turn.inputs), None), with_detail, rate_limit)
        live.work.post(notice, place, mention=_person_to_notify(live, turn))


def _person_to_notify(live: LiveConversation, turn: Turn) -> str | None:
    """After a long turn, whoever asked has most likely turned to something else."""
    is_long, asked = time.time() - live.turn.opened_at > MENTION_SECONDS, turn.origin.message
    return asked.author if is_long and asked.has_person else None


def _joined(*parts: str | None) -> str | None:
    return " · ".join(filter(None, parts)) or None


# After a crash. Nothing of people's that it cut short runs again unasked.


async def recover(live: LiveConversation) -> bool:
    """Called before a loop begins, when nothing can be running. Returns whether anything was."""
    record, work = live.record, live.work
    was_busy = record.state is not ConversationState.IDLE
    cut = await work.query(inbox.by_turn, record.id, Status.RUNNING)
    turns = [messages for messages in cut if not messages[0].is_internal]
    for messages in cut:
        if messages[0].is_internal:  # These are safe to repeat.
            work.settle(messages[0], Status.QUEUED)
    if record.open_request and (found := await work.query(outbox.get, record.open_request.token)):
        card = requests.closed(reply_from(found[0].reply), requests.WITHDRAWN)
        work.post(card, found[0].address, replaces=found[0].key)
    for body in await work.query(drafts.of, record.id) if was_busy else ():
        # Where the whole answer was stored in time, it has the same key, and so it stands.
        draft = StoredDraft.model_validate(body).progress
        reply = Reply(markdown=draft.text, footer="⚠️ This answer was interrupted.", only_closes_draft=True)
        work.post(reply, draft.address, draft.key, begun_at=draft.begun_at)
    later = [each for each in await work.query(inbox.open_messages, record.id) if _waits_for_later(each)]
    for messages in turns:
        # The agent may never have read what was added to the turn, and that may be a correction.
        held, later = (later, []) if messages[1:] else ([], later)
        for number, place in enumerate(distinct([each.address for each in (*messages, *held)])):
            work.post(notices.interrupted(messages, held), place, f"{messages[0].key}/interrupted/{number}")
        for message in held:
            work.stage(inbox.join_turn_of, messages[0].key, message.key)
        for message in (*messages, *held):
            work.settle(message, Status.INTERRUPTED)
        live.writer.end_turn(has_failed=True)
    if was_busy:
        remembering.keep_interruption(live, Failure(Cause.SHUT_DOWN))
    if was_busy and not turns:
        work.post(notices.own_turn_interrupted(), record.address)
    report_lost_tasks(live, record.background_places or [record.address] * record.background_tasks)
    if record.job:
        branch = record.worktree.branch if record.worktree else None
        outcome = JobOutcome(status=JobStatus.FAILED, error=notices.CUT_RUN, branch=branch)
        work.stage(jobs.change_while_active, record.job, outcome=outcome)
    return bool(cut or record.background_tasks or record.job or was_busy)


def _waits_for_later(message: InboxMessage) -> bool:
    """One that can be retried as a paragraph of the turn's prompt."""
    is_words = message.kind is MessageKind.PROMPT and not (message.is_repository_command or message.trigger)
    return is_words and message.status is Status.QUEUED and message.timing == "later"


def report_files_of_cut_turn(live: LiveConversation, cut_at: float) -> None:
    live.files.watched = [live.workspace]
    report_files(live, live.record.address, cut_at)
