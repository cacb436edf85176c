"""The three ways to run: a gateway, a chat in the terminal, and a worker."""

import asyncio
import gc
import logging
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from importlib.util import find_spec

from headway.agent.process import load_sdk
from headway.app import agents, allocator, chores, review
from headway.app.installation import Installation
from headway.errors import HeadwayError
from headway.gateway import old_messages
from headway.gateway.connector import AnyConnector
from headway.gateway.gateway import Gateway
from headway.herdctl.importing import import_once
from headway.store.database import NEEDS_EXTRA, Store
from headway.store.records import UNATTENDED, worker_name
from headway.store.state_dir import GATEWAY
from headway.tasks import Tasks

log = logging.getLogger(__name__)

USUAL_GC_THRESHOLD = 700  # The `headway` command begins with a far higher one.


@asynccontextmanager
async def gateway_of(
    installation: Installation,
    new_connectors: Callable[[Store], list[AnyConnector]],
    role: str = GATEWAY,
    runs_agents: bool = True,
    grace: float | None = None,
    recovers: bool = True,
) -> AsyncIterator[tuple[Gateway, Store]]:
    """A running gateway. On the way out, turns get time to finish, and then their replies are sent."""
    config = installation.config
    async with AsyncExitStack() as stack:
        store = _open(stack, installation, role)
        if role == GATEWAY and (count := import_once(config, store, log.warning)):
            log.info("Imported %d sessions from herdctl.", count)
        store.run_here(old_messages.skip_after_restore, installation.secrets.scrub)
        gateway = Gateway(config, store, installation.secrets, new_connectors(store))
        stack.push_async_callback(gateway.stop)
        installation.followers.append(gateway.reconfigure)
        served = {agent.name: agent for each in gateway.connectors for agent in each.agents}
        if runs_agents:
            in_chats = {name for name, platform in gateway.places if platform not in UNATTENDED}
            agents.check(served[name] for name in in_chats)
        if installation.database:
            from headway.cluster.wiring import dispatching

            await stack.enter_async_context(dispatching(store, gateway))
            await gateway.start()
            if runs_agents:
                await _work(
                    stack,
                    installation,
                    store,
                    role,
                    [name for name in served if served[name].folder.is_dir()],
                )
        else:
            new_engine = await stack.enter_async_context(agents.hosting(installation, store, role))
            gateway.engine = engine = new_engine(gateway)
            stack.push_async_callback(
                lambda: engine.stop(
                    installation.config.gateway.shutdown_grace_seconds if grace is None else grace
                )
            )
            await gateway.start()
            if recovers:
                await engine.recover(served, {platform for _, platform in gateway.places})
        tasks = _start_chores(stack, installation, store)
        tasks.start(chores.keep_removing_worktrees(store, gateway))
        if runs_agents:
            tasks.start(load_sdk())
        yield gateway, store


@asynccontextmanager
async def worker_of(installation: Installation, names: list[str]) -> AsyncIterator[None]:
    """Several may share a machine and a config, so each has a role of its own."""
    agents.check(installation.config.agents[name] for name in names)
    async with AsyncExitStack() as stack:
        store = _open(stack, installation, None)
        _start_chores(stack, installation, store)
        await load_sdk()
        await _work(stack, installation, store, f"worker-{worker_name()}", names)
        yield


async def run_service(start: Callable[[AsyncExitStack], Awaitable[None]]) -> None:
    """Signals are heard during the start too: it may already run turns, or say that it is ready.

    The stack is closed outside the task that a signal cancels, so that what has started ends as on a normal
    exit, and not by an exception.
    """
    allocator.tune()
    too_early = "The config is not reloaded, since Headway is still starting. Ask again once it is up."
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, log.warning, too_early)
    async with AsyncExitStack() as stack:

        async def serve() -> None:
            await start(stack)
            # What is loaded by now stays. Without it a full collection is brief, and so can come often.
            gc.freeze()
            gc.set_threshold(USUAL_GC_THRESHOLD)
            await asyncio.Future()

        await until_stopped(serve)


async def until_stopped(work: Callable[[], Awaitable[object]]) -> None:
    """Returns when the work does, or on SIGTERM or Ctrl-C. A second signal ends the process at once."""
    loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work())
    numbers = (signal.SIGTERM, signal.SIGINT)

    def stop() -> None:
        log.info("Stopping. Running turns get time to finish; a second signal stops at once.")
        for number in numbers:
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)
        task.cancel()

    for number in numbers:
        loop.add_signal_handler(number, stop)
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()


def _open(stack: AsyncExitStack, installation: Installation, role: str | None) -> Store:
    if installation.database and find_spec("procrastinate") is None:
        raise HeadwayError(NEEDS_EXTRA)
    review.require_safe_tokens(installation.config, installation.secrets)
    installation.secrets.prepare_environment()
    installation.settle()
    if role:
        stack.enter_context(
            installation.state.claim(role, "headway start" if role == GATEWAY else "headway chat")
        )
    return stack.enter_context(closing(installation.open_store(verify=True)))


def _start_chores(stack: AsyncExitStack, installation: Installation, store: Store) -> Tasks:
    tasks = Tasks()
    stack.push_async_callback(tasks.finish, 0)
    tasks.start(chores.keep_deleting_old_history(installation, store))
    tasks.start(chores.catch_up(installation, store))
    return tasks


async def _work(
    stack: AsyncExitStack, installation: Installation, store: Store, role: str, names: list[str]
) -> None:
    from headway.cluster.wiring import working

    new_engine = await stack.enter_async_context(agents.hosting(installation, store, role, worker_name()))
    await stack.enter_async_context(working(store, names, new_engine))
