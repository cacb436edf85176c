"""Commands for the running turn, and for the messages that wait."""

from headway.chat.call import Call
from headway.chat.schedules import queued
from headway.chat.table import job_in
from headway.commands import run_control
from headway.errors import HeadwayError
from headway.replies.reply import Line, Reply, Section, mono, say
from headway.replies.words import short_tag
from headway.status import notices
from headway.store import inbox
from headway.store.records import InboxMessage, Status


async def stop(call: Call) -> Reply | None:
    conversation = call.conversation
    if job := job_in(call.argument):
        return await _stop_run(call, job)
    if not call.argument and conversation.repeats_last_stop(call.message):
        return None if call.message.is_click else say("That turn has just been stopped.")
    unread = await conversation.stop(call.message)
    earlier = [each for each in conversation.waiting if each.received_at < call.message.received_at]
    dropped = [each for each in earlier if call.argument and await conversation.drop(each)]
    if unread is None and not dropped:
        return say("Nothing is running here.")
    return notices.stopped(unread or [], dropped, len(conversation.waiting))


async def _stop_run(call: Call, job: str) -> Reply | None:
    """A person may ask from anywhere. The scheduler then sends the same command to the run's conversation."""
    if call.message.is_internal:
        await call.conversation.cancel_job(job)
        return None
    stopped = await call.conversation.query(run_control.stop, job, call.conversation.agent)
    return say("⏹️ Stopping " if stopped.is_sent else "⏹️ Dropping the waiting run ", mono(job), ".")


async def lacks_text(call: Call) -> Reply:
    """With text, `!steer`, `!later` and `!run` are prompts, and never come here."""
    if call.message.text.lower().startswith("!run"):
        raise HeadwayError("Say what to run: !run NAME. !commands lists them.")
    raise HeadwayError(f"Add what to tell the agent: {call.message.text} TEXT.")


async def queue(call: Call) -> Reply:
    waiting = call.conversation.waiting
    call.change(listed=[each.key for each in waiting])
    if not waiting:
        return say("Nothing is waiting.")
    lines: list[Line] = [
        [
            f"{number}. {notices.quoted(each)}",
            f" from {each.author_name}" if each.author_name else "",
            ", for the running turn" if each.status is Status.RUNNING else "",
        ]
        for number, each in enumerate(waiting, 1)
    ]
    return Reply(icon="⏳", title="Waiting", sections=[Section(lines=lines)], footer="!drop N cancels one.")


async def drop(call: Call) -> Reply:
    """A number refers to the last `!queue` list while any message of that list waits, as the queue moves."""
    conversation = call.conversation
    waiting = {each.key: each for each in conversation.waiting}
    listed = conversation.record.listed
    by_number = {
        str(number): key for number, key in enumerate(listed if waiting.keys() & listed else waiting, 1)
    }
    if call.argument not in by_number:
        raise HeadwayError(
            "Say which message, by its number in !queue." if waiting else "Nothing is waiting."
        )
    message = waiting.get(by_number[call.argument])
    if message is None or not await conversation.drop(message):
        raise HeadwayError(f"Message {call.argument} is no longer waiting. !queue lists what is.")
    return say(f"🗑️ Dropped {notices.quoted(message)}.")


async def retry(call: Call) -> Reply:
    conversation = call.conversation
    if job := job_in(call.argument):
        return await _retry_run(call, job)
    turns = await conversation.query(inbox.by_turn, conversation.record.id, Status.INTERRUPTED)
    if call.argument:  # From a button, which says which.
        turns = [turn for turn in turns if call.argument in (short_tag(each.key) for each in turn)]
    else:
        turns = [turn for turn in turns if turn[0].sent_at > conversation.record.reset_at]
    if not turns:
        raise HeadwayError("There is nothing to retry. For an unattended run, give its id: !retry job-ID.")
    if job := turns[-1][0].job:
        return await _retry_run(call, job)
    for message in turns[-1]:
        call.write(inbox.settle, message.key, Status.DONE)
    call.write(inbox.add, _as_one(turns[-1], call.message))
    return say(f"🔁 Running {notices.quoted(*turns[-1])} again.")


async def _retry_run(call: Call, job: str) -> Reply:
    again = await call.conversation.query(run_control.retry, call.conversation.agent, job)
    return await queued("🔁", again, call)


def _as_one(messages: list[InboxMessage], command: InboxMessage) -> InboxMessage:
    """Joins a turn's messages, so that the agent has every correction first. The retrier is its author."""
    wake_up = messages[0].trigger if len(messages) == 1 else None  # The agent's words stay its own.
    is_own = all(each.author == command.author for each in messages)
    texts = [
        each.text if is_own or len(messages) == 1 else f"{each.author_name}: {each.text}" for each in messages
    ]
    return messages[0].changed(
        author=command.author,
        author_name=messages[0].author_name if is_own else command.author_name or command.author,
        received_at=command.received_at,
        key=f"{command.key}/retry",
        address=messages[0].address.public(),
        text="\n\n".join(texts),
        attachments=[file for each in messages for file in each.attachments],
        timing="later",
        replies_to=None,
        trigger=wake_up and wake_up.changed(has_person=True),
        is_click=True,  # Nobody typed it.
        status=Status.QUEUED,
    )
