"""The hooks that follow a run. They get herdctl's JSON, and the agent's output is only ever data in it."""

import json
from collections.abc import Awaitable, Callable
from pathlib import Path

import aiohttp

from headway.agent import shell
from headway.config.settings import Agent
from headway.config.unattended import Hook
from headway.errors import HeadwayError
from headway.project.folder import timestamp
from headway.replies import words
from headway.replies.reply import Reply, Section
from headway.store.records import Address, Outgoing
from headway.store.run_records import Job, JobStatus
from headway.types import Json

SIGNS = {JobStatus.COMPLETED: "✅", JobStatus.CANCELLED: "⏹️"}
Post = Callable[[Outgoing], Awaitable[None]]


def context_of(agent: Agent, job: Job) -> Json:
    assert job.outcome
    outcome, began = job.outcome, job.started_at or job.outcome.at
    times = {
        "startedAt": timestamp(began),
        "completedAt": timestamp(outcome.at),
        "durationMs": round((outcome.at - began) * 1000),
    }
    result = {
        "success": outcome.status is JobStatus.COMPLETED,
        "output": outcome.output,
        "error": outcome.error,
    }
    return _without_none(
        event=str(outcome.status),
        job=_without_none(
            id=job.id, agentId=agent.name, scheduleName=job.schedule, branch=outcome.branch, **times
        ),
        result=_without_none(**result),
        agent={"id": agent.name, "name": agent.identity.name or agent.name},
        metadata=outcome.metadata,
    )


async def run_hooks(
    agent: Agent, job: Job, fallback_folder: Path, post: Post
) -> tuple[dict[str, str | None], bool]:
    """Returns each hook that was tried with what went wrong, and whether that fails the job.

    A list ends at a hook that must not fail.
    """
    context, has_failed = context_of(agent, job), False
    tried: dict[str, str | None] = {}
    for event, hooks in sorted(agent.hooks.items()):
        if event == "on_error" and job.status not in (JobStatus.FAILED, JobStatus.TIMEOUT):
            continue
        for number, hook in enumerate(hooks, 1):
            if not hook.is_due(context):
                continue
            tried[key := f"{event}/{number}"] = None
            try:
                if hook.type == "shell":
                    folder = agent.folder if agent.folder.is_dir() else fallback_folder
                    await shell.run(
                        ["sh", "-c", str(hook.command)], folder, hook.seconds, json.dumps(context).encode()
                    )
                elif hook.type == "webhook":
                    await _call(hook, context)
                else:
                    await post(_message(hook, job, context, f"{job.message.key}/{key}"))
            except HeadwayError as error:
                output = (
                    f": {error.output}" if isinstance(error, shell.CommandFailed) and error.output else ""
                )
                tried[key] = f"The {event} hook {hook.name or number} failed, because {error}{output}"
                if not hook.continue_on_error:
                    has_failed = True
                    break
    return tried, has_failed


async def _call(hook: Hook, context: Json) -> None:
    """A redirect is not followed, so that the headers go to no other address."""
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(hook.seconds), trust_env=True) as session,
            session.request(
                hook.method, str(hook.url), json=context, headers=hook.headers, allow_redirects=False
            ) as response,
        ):
            if response.status >= 300:
                raise HeadwayError(f"its address answered {response.status}")
    except TimeoutError:
        raise HeadwayError(f"its address did not answer in {hook.seconds:g} s") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise HeadwayError(f"its address could not be reached ({type(error).__name__})") from None


def _message(hook: Hook, job: Job, context: Json, key: str) -> Outgoing:
    assert job.outcome
    facts = [job.schedule, job.id, job.outcome.work, words.duration(context["job"]["durationMs"] / 1000)]
    reply = Reply(
        icon=SIGNS.get(job.status, "❌"),
        title=f"{context['agent']['name']}: {job.status}",
        sections=[Section(lines=[[job.outcome.error]])] if job.outcome.error else [],
        markdown=job.outcome.output,
        footer=" · ".join(filter(None, facts)),
    )
    place = Address(agent=job.agent, platform=hook.type, channel=str(hook.channel_id))
    return Outgoing(key=key, conversation=place.channel_id, address=place, reply=reply.to_json())


def _without_none(**fields: object) -> Json:
    return {key: value for key, value in fields.items() if value is not None}
