"""`!schedules`: the agent's schedules and runs, and this conversation's wake-ups."""

import time

from headway.chat.call import Call
from headway.commands import run_control
from headway.errors import HeadwayError
from headway.replies.reply import Line, Moment, Reply, Section, mono, say
from headway.status.runs import held_by, waiting_of
from headway.status.schedules import ScheduleEntry, entries
from headway.store import schedules as stored
from headway.store.records import UNATTENDED
from headway.store.run_records import Job

USAGE = "!schedules run NAME, pause NAME or resume NAME, or !schedules remove NAME for a wake-up."


async def schedules(call: Call) -> Reply:
    agent, query = call.conversation.agent, call.conversation.query
    listed = await query(entries, [agent], call.message.conversation)
    if not call.argument:
        if not listed:
            return say("This agent has no schedules, and this conversation has no wake-ups.")
        return Reply(
            icon="⏰", title="Schedules", sections=[Section(lines=list(map(_line, listed)))], footer=USAGE
        )
    verb, _, name = call.argument.partition(" ")
    entry = next((each for each in listed if each.name == name.strip("` ")), None)
    match verb.lower(), entry:
        case "run", ScheduleEntry(name=name, conversation=None):
            job = await query(run_control.run_now, agent, name, cause=call.message.key)
            return await queued("▶️", job, call)
        case "pause", ScheduleEntry(name=name):
            await query(run_control.pause, agent, name)
            return say("⏸️ Paused ", mono(name), ".")
        case "resume", ScheduleEntry(name=name, is_off=is_off):
            await query(run_control.resume, agent, name)
            return say("▶️ Resumed ", mono(name), ", but the gateway has --no-schedules." if is_off else ".")
        case "remove", ScheduleEntry(conversation=None):
            raise HeadwayError("That schedule is in the config. Pause it here, or remove it there.")
        case "remove", ScheduleEntry(name=name):
            call.write(stored.remove, name)
            return say("🗑️ Removed ", mono(name), ".")
    raise HeadwayError(f"Use a name from !schedules: {USAGE}")


async def queued(icon: str, job: Job, call: Call) -> Reply:
    """For a run that a person has just asked for."""
    held = await call.conversation.query(held_by, job, call.conversation.agent)
    state = waiting_of(job) or (f"queued, {held}" if held else "queued")
    line: Line = [f"{icon} ", mono(job.id), f" is {state}. "]
    if job.message.address.platform in UNATTENDED:
        line += [mono(f"headway job {job.id}"), " will show its result. "]
    elif job.message.address.channel_id != call.message.address.channel_id:
        line += ["Its result goes to its schedule's channel. "]
    return say(*line, mono(f"!stop {job.id}"), " stops it.")


def _line(entry: ScheduleEntry) -> Line:
    line: Line = [mono(entry.name), f" {entry.timing} · {entry.state}"]
    if entry.next_at and not entry.waiting:
        line += [" · next ", Moment(at=max(entry.next_at, time.time()))]
    if entry.last:
        line += [f" · last run {entry.last['status']}, ", mono(entry.last["id"])]
        line += [f": {entry.last['work']}"] if entry.last["work"] else []
    return line
