"""One conversation's loop.

It takes one step at a time: a look at the inbox, a frame from Claude Code, a deadline, or the end of some
background call. A step feeds events to the state machine. The loop performs their effects, and stores it all
in one commit.
"""

import time
from functools import partial

from sqlalchemy import Connection

from headway.agent.events import Cause, Failure
from headway.chat.call import Call
from headway.chat.dispatch import run_command
from headway.chat.table import Order, command_of, may_start, order_of
from headway.engine import effects, endings, events, sending
from headway.engine.controls import Controls
from headway.engine.deadlines import Deadline, Due, deadlines
from headway.engine.effects import Hold
from headway.engine.live import LiveConversation
from headway.engine.state import Phase
from headway.engine.steps import BackgroundCall, Step
from headway.engine.turn import Purpose
from headway.project.checkpoints.turn_changes import warm_up
from headway.replies.reply import Reply, say
from headway.status import notices
from headway.store import channel_pins, inbox, outbox
from headway.store.records import InboxMessage, MessageKind, Status
from headway.store.signals import Measurement, Progress
from headway.tasks import uninterrupted
from headway.types import Json

AHEAD = {Purpose.REPORT: "a report on background work", Purpose.COMPACT: "a compaction"}


class ConversationLoop:
    def __init__(self, live: LiveConversation) -> None:
        self._live = live
        self._controls = Controls(live)
        self._acquiring = BackgroundCall()
        self._met: set[Deadline] = set()
        self._commands: set[str] = set()  # The keys of those that are running.
        self._replies: set[str] = set()  # The keys of the replies that an open request has been offered.
        self._last_message_at = 0.0

    async def serve(self) -> None:
        """Returns when nothing is left to do and the agent is no longer warm."""
        live, steps = self._live, self._live.steps
        try:
            if await endings.recover(live):
                cut_at = time.time()
                await self._run(live.work.hurry)
                await live.process.end_leftovers(live.agent)
                await self._run(partial(endings.report_files_of_cut_turn, live, cut_at))
            while True:
                if steps.inbox_changed:
                    steps.inbox_changed = False
                    await self._run(partial(self._read_inbox, *await live.work.query(self._load_inbox)))
                deadline = self._next_deadline()
                if deadline and deadline.at <= time.time():
                    await self._run(partial(self._meet, deadline))
                elif (
                    not deadline
                    and live.state.phase is Phase.IDLE
                    and not live.state.queue
                    and steps.is_empty
                ):
                    return
                for step in await steps.take(deadline and deadline.at - time.time()):
                    await self._run(step)
        finally:
            await uninterrupted(self._let_go())

    def shut_down(self) -> None:
        """Stop the turn, and report it as interrupted."""
        self._live.steps.submit(partial(self._live.machine.apply, events.Stop(Failure(Cause.SHUT_DOWN))))

    async def _run(self, step: Step) -> None:
        live, work = self._live, self._live.work
        step()
        while live.machine.effects:
            self._perform(live.machine.effects.pop(0))
        if live.run and not live.run.goes_on_in(live.state):
            endings.end_run(live)
        job = live.run.job if live.run else None
        live.writer.show(bool(live.state.turn), live.state.tasks, live.approvals.shown, job)
        if work.save_at and work.save_at <= time.time():
            live.services.gateway.changed(live.record.id, await live.writer.commit(live.expiry_hours))
        live.steps.committed()

    async def _let_go(self) -> None:
        """Also after a fault or a takeover. The next loop then reports the turn as interrupted."""
        await self._live.steps.cancel_calls()
        await self._live.process.stop()
        self._live.steps.clear()
        self._live.reservation.release()

    # The state machine's effects.

    def _perform(self, effect: effects.Effect) -> None:
        live = self._live
        match effect:
            case Hold():
                self._hold(effect)
            case effects.Claim(message, turn):
                live.work.stage(inbox.claim, message.key, f"{inbox.BY_TURN}{live.id}/{turn.number}")
            case effects.Settle(message, status):
                live.work.settle(message, status)
            case effects.Open(turn):
                sending.open_turn(live, turn)
            case effects.Start(turn):
                sending.start(live, turn)
            case effects.Steer(message):
                sending.steer(live, message)
            case effects.Acknowledge(message):
                endings.post_answer(live, [])  # So that what follows appears below the message it answers.
                notice, place = notices.read_by_agent(message), message.address.public()
                live.work.post(notice, place, f"{message.key}/read", reacts_to=message.platform_id)
            case effects.Withdraw():
                sending.withdraw(live)
            case effects.Resume():
                live.turn.heard_at = time.time()
                live.approvals.deliver()
            case effects.Halt(ends_process):
                sending.halt(live, ends_process)
            case effects.Conclude(turn, failure):
                endings.conclude(live, turn, failure)
            case effects.ReportLost(tasks):
                if live.run and any(task.is_subagent and task.origin.message.job for task in tasks):
                    live.run.fail(live.state.stop_reason or Failure(Cause.DIED))
                endings.report_lost_tasks(live, [task.origin.address for task in tasks])

    def _hold(self, change: Hold) -> None:
        live, reservation = self._live, self._live.reservation
        if change is not Hold.LOCK_FOLDER:
            self._acquiring.cancel()
        match change:
            case Hold.ACQUIRE:
                acquire = partial(reservation.acquire, live.workspace)
                self._acquiring = live.steps.spawn(
                    acquire, live.fail, lambda _: live.machine.apply(events.Granted())
                )
            case Hold.SEIZE if not reservation.seize(live.workspace):
                self._acquiring = live.steps.spawn(
                    partial(reservation.lock_folder, live.workspace), live.fail
                )
            case Hold.LOCK_FOLDER:
                reservation.try_lock(live.workspace)
            case Hold.RELEASE_SLOT:
                reservation.release_slot()
            case Hold.RELEASE_ALL | Hold.RELEASE_ALL_BUT_FOLDER:
                reservation.release(keep_folder=change is Hold.RELEASE_ALL_BUT_FOLDER)

    # The inbox.

    def _load_inbox(self, db: Connection) -> tuple[list[InboxMessage], dict[str, Json]]:
        """With the pins of its channels, which another conversation may have changed."""
        record = self._live.record
        messages = inbox.open_messages(db, record.id)
        channels = {each.address.channel_id for each in messages} or {record.address.channel_id}
        return messages, {channel: channel_pins.get(db, channel) for channel in channels}

    def _read_inbox(self, messages: list[InboxMessage], pins: dict[str, Json]) -> None:
        live, is_closing = self._live, self._live.services.is_closing
        live.channel_pins |= pins
        commands = [each for each in messages if each.kind is MessageKind.COMMAND]
        for command in may_start(commands):
            if command.key not in self._commands:
                self._start_command(command)
        waiting = tuple(filter(self._is_for_a_turn, messages))
        is_held = is_closing or any(order_of(each.text) is not Order.LOOKS for each in commands)
        live.machine.apply(
            events.InboxRead(() if is_closing else waiting, is_held, live.agent.mid_turn == "steer")
        )
        self._replies &= {each.key for each in messages}
        if messages:
            self._last_message_at = time.time()

    def _is_for_a_turn(self, message: InboxMessage) -> bool:
        """A reply to the agent's request is dealt with here, and may end here."""
        if message.kind is MessageKind.COMMAND or message.status is Status.RUNNING:
            return False
        if message.status is Status.PREPARING:
            return message.kind is not MessageKind.OVERHEARD
        is_answer = False
        if message.replies_to and message.key not in self._replies:
            self._replies.add(message.key)
            is_answer = self._live.approvals.take_reply(message)
        if message.kind is MessageKind.OVERHEARD or (is_answer and not message.attachments):
            self._live.work.settle(message)
            return False
        return True

    def _start_command(self, command: InboxMessage) -> None:
        live = self._live
        self._commands.add(command.key)
        if order_of(command.text) is not Order.LOOKS:
            live.work.stage(inbox.claim, command.key, "command")
        live.work.save_within(0)  # A commit also learns what was forgotten from elsewhere.
        call = Call(self._controls, command, live.services.secrets.scrub)

        def fail(error: Exception) -> None:
            live.fault(error)
            self._finish_command(
                call, say("❌ That failed because of a fault in Headway. Its log has the details.")
            )

        live.steps.spawn(partial(run_command, call), fail, partial(self._finish_command, call))

    def _finish_command(self, call: Call, reply: Reply | None) -> None:
        """A command's changes, its reply and the end of its message are one commit."""
        live, work, message = self._live, self._live.work, call.message
        live.writer.apply_command(call.changes)
        for write in call.writes:
            work.stage(write)
        if reply or message.address.reply_token:  # A slash command must get an answer.
            work.post(reply or say("Done."), message.address, f"{message.key}/reply", urgent=True)
        for outgoing in call.posts_elsewhere:
            work.stage(outbox.add, outgoing)
            live.steps.after_commit(partial(live.services.gateway.changed, outgoing.conversation, True))
        work.settle(message)
        self._commands.remove(message.key)
        live.steps.nudge()
        command, seconds = command_of(message.text), time.time() - message.received_at
        label = command.name if command else "unknown"
        measurement = Measurement(kind="command", agent=message.address.agent, label=label, seconds=seconds)
        live.steps.after_commit(partial(live.services.gateway.measured, measurement))

    # Deadlines.

    def _next_deadline(self) -> Deadline | None:
        present = set(deadlines(self._live, self._last_message_at))
        self._met &= present
        return min(present - self._met, key=lambda each: each.at, default=None)

    def _meet(self, deadline: Deadline) -> None:
        live = self._live
        self._met.add(deadline)
        match deadline.due:
            case Due.COMMIT:
                live.work.hurry()
            case Due.DRAFT:
                self._show_draft()
            case Due.QUEUED_NOTICE if behind := self._what_is_ahead():
                message = next(each for each in live.state.queue if each.key == deadline.subject)
                live.work.post(notices.queued(message, behind), message.address, f"{message.key}/queued")
            case Due.SILENCE_NOTICE:
                notice = notices.silent(live.services.config.gateway.silence_notice_minutes * 60)
                live.work.post(notice, live.origin.address, f"{live.turn.id}/silent")
            case Due.WARM_UP:
                live.workspace.write_later(lambda project: warm_up(project.folder))
            case Due.GIT_LOOK:  # So that a status has a recent figure to fall back on, on any machine.
                live.aside(partial(live.workspace.snapshot, None), live.writer.keep_git_snapshot)
            case Due.REQUEST_EXPIRY:
                live.approvals.expire()
            case Due.RUN_TIMEOUT if live.run:
                cause = (
                    f"The run was stopped after {live.agent.session.timeout}, which is its `session.timeout`."
                )
                live.run.fail(failure := Failure(Cause.TIMEOUT, cause))
                live.machine.apply(events.Stop(failure))
            case Due.NO_REPORT:
                live.machine.apply(events.NoReportCame())
            case Due.BACKGROUND_END:
                live.machine.apply(events.Stop(Failure(Cause.SHUT_DOWN)))
            case Due.PROCESS_END:
                live.process.begin_to_stop()
                live.aside(live.process.stop)

    def _show_draft(self) -> None:
        live, draft = self._live, self._live.turn.draft
        draft.changed_at, draft.was_shown = None, True
        progress = Progress(
            key=draft.key,
            conversation=live.record.id,
            address=live.turn.turn.origin.address,
            begun_at=draft.begun_at,
            text=live.services.secrets.scrub_unfinished(draft.text),
            activity=draft.activity,
            owner=live.work.owner,
        )
        live.services.gateway.progress(progress)

    def _what_is_ahead(self) -> str | None:
        """Another conversation's work is not described, because this one's readers may not see it."""
        state = self._live.state
        if state.turn is None:
            return self._live.reservation.waits_for
        if state.turn.purpose is not Purpose.ANSWER:
            return AHEAD.get(state.turn.purpose, "a handoff")
        waits = ", which waits for an answer" if state.phase is Phase.WAITING_FOR_PERSON else ""
        return f"the current turn ({notices.quoted(state.turn.origin.message)}){waits}"
