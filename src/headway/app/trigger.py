"""`headway trigger`: one run now, by the gateway if there is one, and otherwise in this process."""

import asyncio
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace

from headway.app import unattended
from headway.app.installation import Installation
from headway.app.services import gateway_of, until_stopped
from headway.commands.run_control import run_now
from headway.config.platforms import Platforms
from headway.config.settings import Agent
from headway.connectors.platforms import Poster, chat_connectors
from headway.gateway.connector import AnyConnector
from headway.status.runs import waiting_of
from headway.store import inbox, jobs
from headway.store.database import Store
from headway.store.run_records import Job
from headway.store.state_dir import AlreadyRunning
from headway.tasks import retry_while_store_down

POLL_SECONDS = 0.1
TIDY_SECONDS = 10


async def run(
    installation: Installation,
    agent: Agent,
    schedule: str | None,
    prompt: str | None,
    stored: Callable[[Job], None],
) -> Job:
    """Returns the job once it has ended, or as it stands after Ctrl-C or when it waits for the budget."""
    installation.settle()
    with closing(installation.open_store()) as store:
        stored(
            job := await store.run(run_now, agent, schedule, prompt, installation.gateway_is_running(store))
        )

        async def see_through() -> None:
            while not await _has_ended(store, job):
                if not installation.gateway_is_running(store):
                    with suppress(AlreadyRunning):  # Another was quicker.
                        await _run_here(installation, agent, job)
                await asyncio.sleep(POLL_SECONDS)

        await until_stopped(see_through)
        return await store.run(jobs.get, job.id) or job


async def _run_here(installation: Installation, agent: Agent, job: Job) -> None:
    """Its connectors only post. If they listened, people's messages would be taken and never answered."""
    config, secrets = replace(installation.config, agents={agent.name: agent}), installation.secrets
    without_chat = agent.model_copy(update={"chat": Platforms()})
    posters = [each._replace(agent=without_chat) for each in unattended.hook_posters(config, secrets)]
    used = {job.message.address.platform, *(each.type for each in agent.all_hooks)}
    posters += [
        Poster(without_chat, platform, section.bot_token_env)
        for platform, section in agent.platforms.items()
        if platform in used and secrets.get(section.bot_token_env)
    ]

    def connectors(_: Store) -> list[AnyConnector]:
        return [
            *chat_connectors(replace(config, agents={}), secrets, posters),
            *unattended.places_for_runs(config),
        ]

    def is_ours(other: Job) -> bool:
        is_earlier_run = (
            bool(job.schedule)
            and (other.agent, other.schedule) == (job.agent, job.schedule)
            and other.created_at < job.created_at
        )
        return other.id == job.id or is_earlier_run

    async with (
        gateway_of(installation, connectors, grace=0, recovers=False) as (gateway, store),
        unattended.scheduling(installation, store, gateway, False, is_ours),
    ):
        while not await _has_ended(store, job):
            await asyncio.sleep(POLL_SECONDS)
        deadline = time.monotonic() + TIDY_SECONDS
        while (
            await store.run(inbox.count_open, job.message.conversation, True) and time.monotonic() < deadline
        ):
            await asyncio.sleep(POLL_SECONDS)


async def _has_ended(store: Store, job: Job) -> bool:
    found = await retry_while_store_down(lambda: store.run(jobs.get, job.id))
    return (
        found is None or bool(waiting_of(found)) or not (found.is_active or found.hooks_until > time.time())
    )
