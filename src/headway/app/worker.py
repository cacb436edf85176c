"""A worker: the agents whose working directories are on this machine."""

import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack

from headway.app.installation import Installation
from headway.app.reloading import on_hangup
from headway.app.services import run_service, worker_of
from headway.errors import HeadwayError
from headway.store.records import worker_name

log = logging.getLogger(__name__)


async def run(installation: Installation, chosen: Sequence[str]) -> None:
    config = installation.config
    if not installation.database:
        raise HeadwayError(
            "A worker needs the gateway's database: give --database, or set HEADWAY_DATABASE_URL."
        )
    here = [name for name, agent in config.agents.items() if agent.folder.is_dir()]
    if not (names := [config.agent(name).name for name in chosen] or here):
        raise HeadwayError("No agent's working directory is on this machine. Check `working_directory`.")

    async def start(stack: AsyncExitStack) -> None:
        await stack.enter_async_context(worker_of(installation, names))
        stack.enter_context(on_hangup(installation, reports=False))
        log.info("Worker %s is ready, for %s.", worker_name(), ", ".join(names))

    await run_service(start)
