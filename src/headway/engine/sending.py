"""Getting a turn under way: its gate, its folder, its process and its prompts. And taking a prompt back."""

from functools import partial
from pathlib import Path

from headway.agent.events import Cause, Failure
from headway.agent.launch import Launch, RepositoryCommand, StartFailed, TranscriptGone
from headway.agent.process import Claude
from headway.context.usage import LARGE_WINDOW
from headway.engine import endings, events, limits, prompts, remembering
from headway.engine.active_turn import ActiveTurn, Draft, Prompt
from headway.engine.agent_events import AgentEvents
from headway.engine.live import LiveConversation
from headway.engine.runs import ActiveRun
from headway.engine.state import Phase
from headway.engine.tools import tools_for
from headway.engine.transcripts import TranscriptStore
from headway.engine.turn import Purpose, Turn
from headway.engine.worktree import OwnWorktree
from headway.errors import HeadwayError
from headway.memory import stored
from headway.memory.brief import budget_of, most_parts
from headway.project.checkpoints import triggers
from headway.status import notices
from headway.store import jobs
from headway.store.conversations import Superseded
from headway.store.records import InboxMessage, Session
from headway.store.run_records import JobStatus


def open_turn(live: LiveConversation, turn: Turn) -> None:
    live.writer.open_turn(turn.origin)
    before = live.latest_turn
    if before and before.turn.number == turn.number:  # A second try, or the second half of a handoff.
        before.turn, before.draft, before.ended_at = turn, Draft(), None
    else:
        live.latest_turn = ActiveTurn(turn, live.agent.on(live.record.address.platform).output)
    if turn.inputs and (job := turn.inputs[0].job) and not (live.run and live.run.job == job):
        endings.end_run(live)
        live.run = ActiveRun(job, live.agent.metadata_file)
        live.work.stage(
            jobs.change_while_active, job, status=JobStatus.RUNNING, started_at=live.run.started_at
        )
    if turn.purpose is Purpose.REPORT or turn.steering:  # Claude Code has begun this one by itself.
        live.turn.starting = live.steps.spawn(
            partial(limits.refusal, live, turn.origin.message),
            live.fail,
            lambda failure: live.machine.apply(events.Stop(failure)) if failure else None,
        )


def start(live: LiveConversation, turn: Turn) -> None:
    live.cancel_sending()
    live.unread.clear()
    live.turn.starting = live.steps.spawn(
        partial(_start, live, turn),
        partial(_start_failed, live, turn),
        lambda refusal: live.machine.apply(events.NotStarted(refusal)) if refusal else None,
    )


def steer(live: LiveConversation, message: InboxMessage) -> None:
    """If that fails, the message waits for a turn of its own, where it fails without harm to this one."""
    assert live.session
    prompt = prompts.for_message(live, message, live.session)
    prompt.sending = live.steps.spawn(
        lambda: _send(live, live.process.warm, prompt), lambda _: _withdrawn(live, prompt)
    )


def withdraw(live: LiveConversation) -> None:
    live.cancel_sending()
    for prompt in live.unread.values():
        prompt.sending = live.steps.spawn(partial(_take_back, live, prompt), live.fail)
    has_prompt = {prompt.message.key for prompt in live.unread.values()}
    for message in live.state.turn.steering if live.state.turn else ():
        if message.key not in has_prompt:  # Its access and budget were still being checked.
            live.machine.apply(events.Withdrawn(message.key))


def halt(live: LiveConversation, ends_process: bool) -> None:
    def stopped(error: Exception | None) -> None:
        if error:
            live.fault(error)
        live.machine.apply(events.Stopped())

    live.cancel_sending()
    live.steps.spawn(partial(live.process.halt, ends_process), stopped, stopped)


async def take_back(live: LiveConversation, message: InboxMessage) -> None:
    """Return a steering message to the queue, unless the agent has read it."""
    for prompt in [each for each in live.unread.values() if each.message.key == message.key]:
        async with live.process.in_order:  # It may be on its way.
            await _take_back(live, prompt)


async def repository_commands(live: LiveConversation) -> list[RepositoryCommand]:
    """An idle process is replaced, because it knows only the files that it started with."""
    if live.state.phase is not Phase.IDLE:
        if warm := live.process.warm:
            return await warm.repository_commands()
        raise HeadwayError("The agent is starting. Ask again in a moment.")
    try:
        launch = _launch(live, live.writer.fresh_session(None), OwnWorktree(live).path_here, None)
        await _make_room(live)
        return await (await live.process.start(launch, AgentEvents(live))).repository_commands()
    finally:
        await live.process.stop()


async def _start(live: LiveConversation, turn: Turn) -> Failure | None:
    """Returns why the turn may not run, if so. Nothing is announced before that is known."""
    if refusal := await limits.refusal(live, turn.origin.message):
        return refusal
    prompt = await live.steps.call(partial(prompts.first_of, live, turn))
    if turn.purpose is Purpose.HANDOFF_OPENING:
        await live.checkpoint(triggers.HANDOFF, turn.origin.address)
    await remembering.catch_up(live)
    if (worktree := await OwnWorktree(live).prepare(turn.origin.message)) and worktree != turn.folder:
        await AgentEvents(live).moved(live.record.folder or str(worktree))
    claude = await _process_for(live, prompt, worktree)
    if name := prompt.repository_command:
        if not (await _knows(claude, name) or live.state.tasks):
            await live.process.stop()  # The command may be newer than the process.
            claude = await _process_for(live, prompt, worktree)
        if not await _knows(claude, name):
            raise HeadwayError(
                f"The repository has no command or skill named {name[:80]}. !commands lists them."
            )
    if live.run and turn.inputs and turn.inputs[0].job:
        live.run.begin_in(live.workspace.path)
    await _send(live, claude, prompt)
    return None


def _start_failed(live: LiveConversation, turn: Turn, error: Exception) -> None:
    match error:
        case TranscriptGone() if turn.purpose is Purpose.ANSWER:
            live.writer.retire("a lost transcript")
            live.work.post(notices.transcript_gone(live.services.worker), turn.origin.address)
            return start(live, turn)
        case TranscriptGone() if turn.purpose is Purpose.COMPACT:
            gone = "The session's transcript is gone. The next message starts a fresh one."
            failure = Failure(Cause.REFUSED, gone)
        case StartFailed():
            failure = Failure(Cause.NO_START, str(error))
        case HeadwayError() if not isinstance(error, Superseded):
            failure = Failure(Cause.REFUSED, str(error))
        case _:
            failure = live.fault(error)
    return live.machine.apply(events.NotStarted(failure))


async def _process_for(live: LiveConversation, prompt: Prompt, worktree: Path | None) -> Claude:
    """The warm process if its settings fit, or else a new one."""
    record = live.record
    model = live.agent.model_for(record.model)
    if (claude := live.process.fitting(live.agent, prompt.session.id, model)) is None:
        launch = _launch(live, prompt.session, worktree, model)
        await _make_room(live)
        if launch.resume and await TranscriptStore(live).mend(prompt.session):
            prompt.owed = prompt.owed or stored.left_by(prompt.session)
            await live.steps.call(partial(_tell_of_mending, live))
        claude = await live.process.start(launch, AgentEvents(live))
    if record.model_is_pending:
        live.steps.submit(partial(live.writer.run_with_model, record.model))
    return claude


async def _make_room(live: LiveConversation) -> None:
    await live.process.make_room(live.agent, live.services.config.gateway.max_warm_agents)


def _launch(live: LiveConversation, session: Session, worktree: Path | None, model: str | None) -> Launch:
    began_in = Path(session.folder) if session.folder else None
    return Launch(
        host=live.services.host,
        agent=live.agent,
        folder=began_in if began_in and began_in.is_dir() else worktree or live.agent.folder,
        worktree=worktree,
        session_id=session.id,
        resume=session.id == live.record.session_id,
        model=model,
        grants=session.grants,
        is_planning=session.is_planning,
        brief_parts=most_parts(budget_of(LARGE_WINDOW, live.agent.brief.max_percent)),
        tools=tools_for(live),
        tags=(live.process.tag,),
        transcripts=TranscriptStore(live) if live.services.worker else None,
    )


def _tell_of_mending(live: LiveConversation) -> None:
    live.writer.note_transcript_mended()
    live.work.post(notices.transcript_mended(), live.origin.address)


async def _send(live: LiveConversation, claude: Claude | None, prompt: Prompt) -> None:
    async with live.process.in_order:
        if prompt.id not in live.unread:  # It was taken back.
            return
        content = [] if prompt.command else await prompts.content(live, prompt)
        if claude is None:  # It has just died, which is reported by itself.
            return
        prompt.is_sent = True
        if prompt.command:
            await claude.command(prompt.id, prompt.command)
        elif prompt.repository_command:
            await claude.repository_command(prompt.id, content[:-1], prompt.message.text)
        else:
            await claude.prompt(prompt.id, content)


async def _take_back(live: LiveConversation, prompt: Prompt) -> None:
    if not prompt.is_sent or ((claude := live.process.warm) and await claude.withdraw(prompt.id)):
        await live.steps.call(partial(_withdrawn, live, prompt))


def _withdrawn(live: LiveConversation, prompt: Prompt) -> None:
    if live.unread.pop(prompt.id, None) and live.state.turn:
        live.machine.apply(events.Withdrawn(prompt.message.key))


async def _knows(claude: Claude, name: str) -> bool:
    return any(each.name == name for each in await claude.repository_commands())
