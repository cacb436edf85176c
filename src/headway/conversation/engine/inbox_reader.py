"""Reading a conversation's inbox: commands run at once, and the other messages go to the state machine."""

import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from headway.conversation import notices
from headway.conversation.commands.call import Call
from headway.conversation.commands.table import Order, command_of, order_of
from headway.conversation.engine import events
from headway.conversation.engine.state import Machine, Phase
from headway.conversation.engine.steps import StepQueue, Timer
from headway.conversation.engine.unit_of_work import UnitOfWork
from headway.conversation.reply import Reply
from headway.conversation.signals import GatewayEvents, Measurement
from headway.store import inbox
from headway.store.records import Kind, Message, State, Status

QUEUED_NOTICE_SECONDS = 0.7  # A shorter wait is not worth a message.


class InboxReader:
    def __init__(
        self,
        machine: Machine,
        steps: StepQueue,
        work: UnitOfWork,
        gateway: GatewayEvents,
        run_command: Callable[[Message], Awaitable[tuple[Call, Reply]]],
        is_closing: Callable[[], bool],
    ) -> None:
        self.read_at = 0.0  # When it last held a message.
        self._machine = machine
        self._steps = steps
        self._work = work
        self._gateway = gateway
        self._run_command = run_command
        self._is_closing = is_closing
        self._commands: set[str] = set()
        self._announced: set[str] = set()

    async def report_interrupted(self) -> bool:
        """A message that is running before we have begun was cut by a crash. It is never rerun unasked."""
        work = self._work
        messages = await work.query(inbox.open_messages, work.record.id)
        cut = [each for each in messages if each.status is Status.RUNNING]
        for message in cut:
            work.post(notices.interrupted(message), message.address, f"{message.key}/interrupted")
            work.settle(message, Status.INTERRUPTED)
        was_cut = bool(cut) or work.record.state is not State.IDLE
        if cut:
            self._gateway.changed(work.record.id, await work.commit())
        return was_cut

    def read(self, messages: list[Message]) -> None:
        commands = [each for each in messages if each.kind is Kind.COMMAND]
        for command in commands:
            if command.key not in self._commands:
                self._start(command)
            if order_of(command.text) is Order.STRICT:
                break
        waiting = tuple(
            each for each in messages if each.kind is not Kind.COMMAND and each.status is not Status.RUNNING
        )
        is_held = self._is_closing() or any(order_of(each.text) is not Order.FREE for each in commands)
        self._machine.apply(events.InboxRead(() if self._is_closing() else waiting, is_held))
        self._announced &= {each.key for each in waiting}
        if messages:
            self.read_at = time.time()

    def timers(self) -> Iterator[Timer]:
        state = self._machine.state
        if state.turn or state.phase is Phase.WAITING_FOR_SLOT:
            since = 0 if state.turn else self._machine.changed_at
            for message in state.queue:
                if message.key not in self._announced:
                    at = max(message.received_at, since) + QUEUED_NOTICE_SECONDS
                    yield Timer(at, partial(self._announce, message))
                    return

    def _announce(self, message: Message) -> None:
        self._announced.add(message.key)
        notice = notices.queued(message, behind_own_turn=self._machine.state.turn is not None)
        self._work.post(notice, message.address, f"{message.key}/queued")

    def _start(self, command: Message) -> None:
        self._commands.add(command.key)
        if order_of(command.text) is not Order.FREE:
            self._work.stage(inbox.claim, command.key, "command")
        self._steps.spawn(partial(self._run_command, command), lambda done: self._finish(*done), _raise)

    def _finish(self, call: Call, reply: Reply) -> None:
        """A command's changes, its reply and the end of its message are one commit."""
        work, message = self._work, call.message
        work.change(**call.changes)
        for write in call.writes:
            work.stage(write)
        work.post(reply, message.address, f"{message.key}/reply", urgent=True)
        work.settle(message)
        self._commands.remove(message.key)
        self._steps.nudge()
        command, seconds = command_of(message.text), time.time() - message.received_at
        label = command.name if command else "unknown"
        measurement = Measurement(kind="command", agent=message.address.agent, label=label, seconds=seconds)
        self._steps.after_commit(partial(self._gateway.measured, measurement))


def _raise(error: Exception) -> None:
    raise error
