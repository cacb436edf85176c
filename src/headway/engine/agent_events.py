"""Hearing Claude Code: its frames and hooks move the meter, feed the turn, and become events."""

import asyncio
import re
import time
from functools import partial
from pathlib import Path

from headway.agent import events as agent
from headway.agent.events import Cause, Failure
from headway.agent.launch import Request, Verdict
from headway.context import Row
from headway.context import events as context
from headway.context.activity import describe_call
from headway.engine import endings, events, limits, prompts, remembering, turn_files
from headway.engine.approvals import Asking, has_anyone_to_ask
from headway.engine.live import LiveConversation
from headway.engine.state import UNDER_WAY, Phase
from headway.engine.worktree import OwnWorktree
from headway.memory import stored
from headway.memory.pins import pin_news
from headway.plugin import context_window
from headway.project import location
from headway.project.checkpoints import triggers
from headway.project.checkpoints.turns import WRITING_TOOLS
from headway.replies import words
from headway.status import notices

# A login whose token has expired gets one 401, renews it, and goes on. A second 401 is a bad key.
BAD_KEY_ATTEMPT = 2
SMALL_CONTEXT = 45_000  # No warning comes this early in a window of 100,000 or more.
ACTIVITY_CHARACTERS = 120


class AgentEvents:
    """An `AgentEventHandler`. Its public methods are called from the process's own tasks."""

    def __init__(self, live: LiveConversation) -> None:
        self._live = live

    def hear(self, session_id: str, frame: Row) -> None:
        self._live.steps.submit(partial(self._hear, session_id, frame, time.time()))

    def learn(self, session_id: str, limits: context.Limits, categories: list[tuple[str, int]]) -> None:
        self._live.steps.submit(partial(self._learn, session_id, limits, categories))

    def spent(self, costs: dict[str, float]) -> None:
        self._live.steps.submit(partial(limits.count_spending, self._live, costs))

    def ended(self, problem: str | None) -> None:
        self._live.steps.submit(partial(self._ended, problem))

    def needs_limits(self, tokens: int) -> bool:
        live, turn = self._live, self._live.state.turn
        shows_size = live.record.footer == "always" or (turn is not None and not turn.is_open_to_people)
        return tokens >= SMALL_CONTEXT or shows_size or bool(live.agent.handoff.at_percent)

    async def ask(self, request: Request) -> Verdict:
        live = self._live
        asked: asyncio.Future[Asking] = asyncio.get_running_loop().create_future()
        # People may edit files while they think it over, and that is not the turn's doing.
        if is_alone := not (request.subagent or live.state.tasks):
            await turn_files.pause(live)
        live.steps.submit(partial(self._ask, request, asked))
        try:
            asking = await asked
        except asyncio.CancelledError:
            live.steps.submit(partial(live.approvals.withdraw, asked))
            raise
        assert asking.verdict
        live.turn.decided_by = asking.decided_by
        live.steps.submit(partial(live.writer.grant, asking.verdict.grants))
        if is_alone and not asking.verdict.refusal and re.match(WRITING_TOOLS, request.tool):
            await self.before_writing(request.tool, request.input, request.cwd)
        return asking.verdict

    async def before_writing(self, tool: str, given: Row, cwd: str | None = None) -> str | None:
        return await turn_files.before_writing(self._live, tool, given, cwd)

    async def after_tools(self) -> None:
        await turn_files.after_tools(self._live)

    async def before_result(self) -> None:
        live = self._live
        await turn_files.finish(live)
        await OwnWorktree(live).copy_to_store()
        if live.run and (own := live.record.worktree):
            seen = await live.run.look_at_work(live.workspace, own)
            live.steps.submit(partial(live.writer.keep_git_snapshot, seen))

    async def over_budget(self, is_subagent: bool) -> str | None:
        if (refusal := await limits.over_budget(self._live)) and not is_subagent:
            self._live.turn.stopped_by = refusal
        return refusal.detail if refusal else None

    async def moved(self, cwd: str) -> None:
        await self._live.steps.call(partial(self._move, cwd))

    async def before_compaction(self) -> None:
        await turn_files.pause(self._live)  # So that the brief has what this turn has changed so far.
        await self._live.checkpoint(triggers.COMPACTION, self._live.origin.address)

    async def after_compaction(self) -> list[str]:
        live = self._live
        pins = await live.steps.call(partial(prompts.pins, live, live.origin.address))
        await live.steps.call(partial(live.writer.note_pins_told, [pin.text for pin in pins]))
        return (await remembering.brief(live, pins, stored.owed_now(live.record, live.session))).in_parts()

    async def for_subagent(self) -> str | None:
        live = self._live
        return pin_news([], await live.steps.call(partial(prompts.pins, live, live.origin.address)))

    # Steps.

    def _is_current(self, session_id: str) -> bool:
        """A process can have frames on their way when its session ends."""
        return self._live.session is not None and self._live.session.id == session_id

    def _hear(self, session_id: str, frame: Row, at: float) -> None:
        live, decoded = self._live, agent.decode(frame)
        if live.state.turn:
            live.turn.heard_at = at
        if self._is_current(session_id):
            live.writer.follow(frame, decoded)
            remembering.keep_frame(live, frame)
            measured = context.decode(frame, at)
            # We count the prompts that we send.
            if measured and not isinstance(measured, context.Prompted) and live.writer.measure(measured):
                self._compacted()
        for event in decoded:
            self._follow(event)

    def _follow(self, event: agent.Event) -> None:
        live, apply, state = self._live, self._live.machine.apply, self._live.state
        if is_under_way := state.phase in UNDER_WAY:
            live.turn.follow(event)
        match event:
            case agent.PromptTaken(key) if prompt := live.unread.pop(key, None):
                prompts.mark_read(live, prompt, is_steering=is_under_way)
                apply(events.Taken(prompt.message.key))
            case agent.Started(cwd=str(cwd)):
                self._move(cwd)
            case agent.Calling():
                apply(events.ModelCalled())
            case agent.ToolStarted(key, name, given):
                if is_under_way:
                    described = live.work.scrub(describe_call(name, given, str(live.turn.turn.folder)))
                    live.turn.start_tool(key, words.one_line(described, ACTIVITY_CHARACTERS))
                if live.session and live.session.meter.limits:
                    limits.review_context(live, live.origin.address, is_mid_turn=True)
            case agent.BackgroundChanged(tasks):
                apply(events.TasksChanged(tasks))
            case agent.Spent(costs):
                limits.count_spending(live, costs)
            case agent.Retrying(attempt, 401):
                if attempt >= BAD_KEY_ATTEMPT:
                    apply(events.Stop(Failure(Cause.BAD_KEY)))
            case agent.Retrying(_, status) if is_under_way:
                live.work.post(notices.retrying(status), live.origin.address, f"{live.turn.id}/{status}")
            case agent.Result(failure):
                failure = failure or (live.turn.stopped_by if state.turn else None)
                apply(events.Finished(failure, hand_off=limits.is_handoff_due(live) and not state.is_held))

    def _move(self, cwd: str) -> None:
        live = self._live
        if Path(cwd) != live.workspace.path:
            home = live.services.workspaces.home_of(live.agent, live.record).path
            there = location.follow(str(home), cwd)
            live.writer.move_to(None if Path(there) == home else there)
        if live.workspace.path != live.state.folder:
            live.machine.apply(events.Moved(live.workspace.path))

    def _learn(self, session_id: str, reported: context.Limits, categories: list[tuple[str, int]]) -> None:
        live = self._live
        if live.session and self._is_current(session_id):
            live.writer.learn_limits(reported, categories)
            # It is noted so that `headway status` need not assume a transcript's window.
            model = live.session.meter.model
            live.workspace.write_later(lambda _: context_window.learn_model(model, reported.window))
            if live.state.turn is None or live.turn.running_tools:  # Else it follows the answer.
                limits.review_context(live, live.origin.address, is_mid_turn=live.state.turn is not None)

    def _compacted(self) -> None:
        live, turn = self._live, self._live.state.turn
        assert live.session
        live.turn.has_compacted = True
        if live.turn.output.system_status and (turn is None or turn.is_open_to_people):
            live.work.post(notices.compacted(live.session.meter), live.origin.address)
        limits.review_context(live, live.origin.address)

    def _ask(self, request: Request, asked: asyncio.Future[Asking]) -> None:
        live, state = self._live, self._live.state
        task = next((each for each in state.tasks if each.id == request.subagent), None)
        turn = state.turn if task is None and state.phase in UNDER_WAY else None
        asking = Asking(request, task.origin if task else live.origin, turn is not None, asked)
        if asked.done():
            return
        if turn and not turn.is_open_to_people:
            asking.refuse("Nobody can approve tools during a handoff. Answer in text.")
        elif state.phase is Phase.STOPPING:
            asking.refuse("The turn was stopped.")
        elif not has_anyone_to_ask(live.agent, asking.origin):
            live.turn.denied.append(request.tool)
            if live.run:
                live.run.denied.append(request.tool)
            asking.refuse("This run is unattended, so nobody can allow or answer that.")
        else:
            if turn:
                endings.post_answer(live, turn.places)
            if live.run:
                live.run.asked.append(asking)
            live.approvals.add(asking)

    def _ended(self, problem: str | None) -> None:
        live = self._live
        live.note_action(active=False)
        live.machine.apply(events.ProcessEnded(None if problem is None else Failure(Cause.DIED, problem)))
        live.approvals.withdraw_all(of_turn_only=False)
        if live.files.watched:
            endings.report_files(live, live.origin.address)
