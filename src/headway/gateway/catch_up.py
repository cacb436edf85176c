"""Reading what was written while a connection was down, or Headway was not running."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from pydantic import ValidationError

from headway.config.loader import Config
from headway.config.settings import Agent
from headway.gateway import old_messages
from headway.gateway.connector import AnyConnector, Incoming, PlatformError, Receipt
from headway.gateway.routing import route
from headway.store import inbox, key_value
from headway.store.database import Store, StoreUnavailable
from headway.store.records import Address
from headway.tasks import back_off, logging_faults, wait_for
from headway.types import Json

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 20
STORE_RETRY_SECONDS = 1
MAX_UNSTORED = 1000
OVERLAP_SECONDS = 180  # A dead socket looks alive for a while. The inbox drops what is read twice.
CLOCK_SKEW_SECONDS = 60
WHO_IS_HEARD = {"name", "working_directory", "allowed_users", "approvers", "chat", "scope"}
KNOWN_FOR_SECONDS = 7 * 86400


class CatchUp:
    def __init__(
        self,
        connector: AnyConnector,
        config: Config,
        store: Store,
        take: Callable[[Incoming], Awaitable[Receipt]],
        skip: Callable[[list[Incoming], str], Awaitable[None]],
    ) -> None:
        self._connector = connector
        self._store = store
        self.hours = config.gateway.catch_up_hours
        self._other_agents = config.agents.keys() - {agent.name for agent in connector.agents}
        self._take = take
        self._skip = skip
        self._started_at = time.time()
        self._unstored: deque[Incoming] = deque(maxlen=MAX_UNSTORED)
        self._cuts = 0
        self._behind = asyncio.Event()
        self._is_caught_up = asyncio.Event()
        self.fall_behind()

    @property
    def is_behind(self) -> bool:
        return not self._is_caught_up.is_set()

    def keep(self, unstored: Incoming) -> None:
        """Holds a message that could not be stored. It may be from a first DM, whose history is not read."""
        self._unstored.append(unstored)
        self.fall_behind()

    def fall_behind(self) -> None:
        self._cuts += 1
        self._behind.set()
        self._is_caught_up.clear()

    async def wait(self, seconds: float | None = None) -> None:
        if self.is_behind:
            await wait_for(self._is_caught_up, seconds)

    async def wait_in(self, place: Address, seconds: float) -> None:
        """Until all that was missed at `place` is stored. Reading every channel can take far longer."""
        if self.is_behind:
            ways = [
                asyncio.create_task(each) for each in (self._is_caught_up.wait(), self._catch_up_in(place))
            ]
            try:
                await asyncio.wait(ways, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for each in ways:
                    each.cancel()

    async def _catch_up_in(self, place: Address) -> None:
        cuts = self._cuts
        with logging_faults("Catching up in one channel"), suppress(PlatformError):
            note = await self._store.run(key_value.get, self._note_name)
            await self._take_all(await self._missed(note, place) if note and self.hours else [])
            if cuts == self._cuts and not self._unstored:
                return
        await self._is_caught_up.wait()

    @property
    def _note_name(self) -> str:
        return f"heard/{self._connector.name}"

    async def _take_all(self, missed: list[Incoming]) -> None:
        for incoming in sorted(missed, key=lambda each: each.sent_at):
            receipt = None
            with logging_faults("Taking a missed message"):
                receipt = await self._take(incoming)
            if receipt is Receipt.NOT_STORED:
                raise StoreUnavailable("a missed message could not be stored")

    async def run(self) -> None:
        delays = back_off(1, 60)
        while True:
            await wait_for(self._behind, HEARTBEAT_SECONDS)
            if not self._connector.is_connected:
                await asyncio.sleep(0.1 if self._behind.is_set() else 0)
                continue
            behind = self._behind.is_set()
            self._behind.clear()
            try:
                await self._advance(behind)
                if not self._behind.is_set():  # Else the link was cut again meanwhile.
                    self._is_caught_up.set()
                delays = back_off(1, 60)
            except StoreUnavailable:  # New messages keep waiting, so that none passes an older one.
                await asyncio.sleep(STORE_RETRY_SECONDS)
                self.fall_behind()
            except Exception as error:
                trace = not isinstance(error, PlatformError)
                log.warning(
                    "Could not catch up on %s yet: %s", self._connector.platform, error, exc_info=trace
                )
                self._is_caught_up.set()
                await asyncio.sleep(next(delays))
                self._behind.set()

    async def _advance(self, behind: bool) -> None:
        name, now = self._note_name, time.time()
        note, unstored = await self._store.run(key_value.get, name), list(self._unstored)
        # Messages from before the very first start are not answered.
        missed = await self._missed(note) if behind and note and self.hours else []
        await self._take_all([*missed, *unstored])
        self._unstored = deque((each for each in self._unstored if each not in unstored), MAX_UNSTORED)
        agents = [
            agent.model_dump(mode="json", include=WHO_IS_HEARD, exclude_defaults=True)
            for agent in self._connector.agents
        ]
        await self._store.run(
            key_value.put, name, {"from": note["from"] if note else now, "until": now, "agents": agents}
        )

    async def _missed(self, note: Json, only: Address | None = None) -> list[Incoming]:
        """What is new to the store, and safe to run."""
        connector, now = self._connector, time.time()
        oldest = now - self.hours * 3600
        if note["until"] < oldest:
            log.warning(
                "%s messages older than %g hours are not caught up on.", connector.platform, self.hours
            )
        since = max(note["from"], note["until"] - OVERLAP_SECONDS, oldest)
        known = await self._store.run(inbox.recent_addresses, connector.platform, now - KNOWN_FOR_SECONDS)
        known = [each for each in known if each.agent not in self._other_agents]
        written = await (connector.missed_in(only, since) if only else connector.missed(since, known))
        # A message's key has its agent's name in it, and agents can be renamed or change places.
        seen = {
            (each.address.channel, each.platform_id)
            for each in await self._store.run(inbox.received_since, since - CLOCK_SKEW_SECONDS)
            if each.bot_name == connector.bot_name or each.address.agent not in self._other_agents
        }
        return await self._without_old(
            [each for each in written if not each.is_bot and (each.channel, each.id) not in seen], note
        )

    async def _without_old(self, missed: list[Incoming], note: Json) -> list[Incoming]:
        earlier = [each for each in missed if each.sent_at < self._started_at]
        restored_at = await self._store.run(old_messages.restored_at)
        # A message is stored before it gets our reaction. A store that lacks such a one is an old copy.
        if any(each.has_our_reaction for each in earlier):
            restored_at = self._started_at
        may_have_run = [each for each in earlier if each.sent_at < restored_at]
        agents_then = _agents_in(note) or self._connector.agents
        was_ignored = [each for each in earlier if not self._was_heard_by(agents_then, each)]
        await self._skip(may_have_run, old_messages.RESTORED)
        await self._skip(was_ignored, old_messages.NOT_HEARD_THEN)
        old = {each.id for each in (*may_have_run, *was_ignored)}
        return [each for each in missed if each.id not in old]

    def _was_heard_by(self, agents: list[Agent], incoming: Incoming) -> bool:
        platform = self._connector.platform
        then, now = route(platform, agents, incoming), route(platform, self._connector.agents, incoming)
        return bool(then and now and (then.is_called or not now.is_called))


def _agents_in(note: Json) -> list[Agent]:
    """The agents as they were configured when the note was written, if that is known."""
    try:
        return [Agent.model_validate(each) for each in note.get("agents", [])]
    except ValidationError:
        return []
