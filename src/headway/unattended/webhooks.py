"""`POST /hooks/AGENT/SCHEDULE`, which starts a schedule of type `webhook`."""

import hmac
import re
import time
from collections import defaultdict, deque
from collections.abc import Callable
from urllib.parse import parse_qsl

from aiohttp import web
from sqlalchemy import Connection

from headway.commands import run_control
from headway.commands.run_control import MAX_WAITING
from headway.config.loader import Config
from headway.config.settings import Agent
from headway.history.sql import storable
from headway.store import jobs, schedules
from headway.store.database import Store, StoreUnavailable
from headway.store.records import Trigger
from headway.store.run_records import Job

MAX_BYTES = 1 << 20
PER_MINUTE = 30  # For each schedule.
DELIVERY_HEADERS = ("X-GitHub-Delivery", "Idempotency-Key", "X-Delivery-Id")
FORM_FIELD = re.compile(r"[\w.~*%+\[\]-]+=[^\s{}\"]*")


class WebhookServer:
    def __init__(
        self, config: Callable[[], Config], store: Store, secret: str, stored: Callable[[], None]
    ) -> None:
        self._config = config
        self._store = store
        self._secret = secret.encode()
        self._stored = stored
        self._accepted: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=PER_MINUTE))
        app = web.Application(client_max_size=MAX_BYTES + 1)
        app.add_routes([web.post("/hooks/{agent}/{schedule}", self._receive)])
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, auto_decompress=False)

    async def start(self) -> str:
        """Returns its address."""
        settings = self._config().webhooks
        await self._runner.setup()
        await web.TCPSite(self._runner, settings.host, settings.port).start()
        return f"http://{settings.host}:{self._runner.addresses[0][1]}"

    async def stop(self) -> None:
        await self._runner.cleanup()

    async def _receive(self, request: web.Request) -> web.Response:
        if (request.content_length or 0) > MAX_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_BYTES, request.content_length or 0)
        if not self._has_secret(request, body := await request.read()):
            raise web.HTTPUnauthorized(
                text="Give the secret as a bearer token, or sign with X-Hub-Signature-256."
            )
        agent, name = self._config().agents.get(request.match_info["agent"]), request.match_info["schedule"]
        if not (
            agent
            and (schedule := agent.schedules.get(name))
            and schedule.type == "webhook"
            and schedule.enabled
        ):
            raise web.HTTPNotFound(
                text="No such agent has an enabled schedule of that name and of type webhook."
            )
        event = re.sub(r"[^a-z0-9_.-]", "", request.headers.get("X-GitHub-Event", "").lower())[:100]
        if event == "ping":  # GitHub sends this when a webhook is saved.
            return web.Response(text="pong")
        if schedule.events is not None and event not in schedule.events:
            return web.Response(text="No run was started: the schedule's `events` do not list this one.")
        trigger = Trigger(kind="webhook", event=event or None, data=readable(body, request.content_type))
        delivery = next(filter(None, map(request.headers.get, DELIVERY_HEADERS)), "")[:200]
        try:
            job = await self._store.run(self._admit, agent, name, storable(delivery), trigger)
        except StoreUnavailable:
            raise web.HTTPServiceUnavailable(text="The request could not be stored. Send it again.") from None
        self._stored()
        return web.json_response({"id": job.id, "status": job.status}, status=202)

    def _has_secret(self, request: web.Request, body: bytes) -> bool:
        proofs = {
            "X-Hub-Signature-256": b"sha256=" + hmac.new(self._secret, body, "sha256").hexdigest().encode(),
            "Authorization": b"Bearer " + self._secret,
        }
        return any(
            hmac.compare_digest(request.headers.get(name, "").encode(errors="replace"), proof)
            for name, proof in proofs.items()
        )

    def _admit(self, db: Connection, agent: Agent, name: str, delivery: str, trigger: Trigger) -> Job:
        key = schedules.id_of(agent.name, name)
        cause, accepted = f"{key}/delivery/{delivery}" if delivery else None, self._accepted[key]
        if cause and (earlier := jobs.caused_by(db, cause)):
            return earlier
        if (state := schedules.lock(db, key)) and state.is_paused:
            raise web.HTTPConflict(text="That schedule is paused.")
        waiting = len(jobs.active(db, agent=agent.name, schedule=name))
        if waiting >= MAX_WAITING or (len(accepted) == PER_MINUTE and time.monotonic() - accepted[0] < 60):
            limits = f"A schedule takes {PER_MINUTE} requests a minute, and {MAX_WAITING} may wait."
            raise web.HTTPTooManyRequests(text=limits, headers={"Retry-After": "60"})
        accepted.append(time.monotonic())
        return run_control.create(db, agent, name, trigger, cause)


def readable(body: bytes, content_type: str) -> str:
    """A form is decoded. `curl -d` calls any text a form, so the body has to look like one too."""
    text = body.decode(errors="replace")
    is_form = all(map(FORM_FIELD.fullmatch, text.rstrip().split("&")))
    if content_type != "application/x-www-form-urlencoded" or not is_form:
        return text
    match parse_qsl(text.rstrip(), keep_blank_values=True):
        case [("payload", as_json)]:  # GitHub's form encoding.
            return as_json
        case fields:
            return "\n".join(f"{name}: {value}" for name, value in fields)
