"""The web server, which is also a connector: the store is its history, and events are its posts."""

import asyncio
import errno
import time
from dataclasses import replace
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from headway.config.loader import Config
from headway.config.secrets import Secrets, scrub_json
from headway.config.settings import Agent
from headway.connectors.web import changes, chat, details, guard, overview, reading, rendering, search, work
from headway.connectors.web.events import Events
from headway.connectors.web.metrics import Metrics
from headway.connectors.web.sources import Sources, View
from headway.gateway.connector import (
    AnyConnector,
    ConnectError,
    Connector,
    Incoming,
    Receipt,
    Reception,
    Refused,
)
from headway.replies.reply import Reply
from headway.store import files, key_value
from headway.store.database import Store, StoreUnavailable
from headway.store.records import Address, Attachment
from headway.store.signals import Measurement
from headway.store.state_dir import StateDir
from headway.tasks import retry_while_store_down
from headway.types import Json

HEALTH_SECONDS = 2
STATIC = Path(__file__).with_name("static")


class WebConnector(Connector[Json]):
    platform = "web"
    is_shared = False
    draft_delay = 0.1
    edit_interval = 0.1  # Each edit is stored too, so that a crash does not lose the text.

    def __init__(
        self,
        config: Config,
        store: Store,
        state: StateDir,
        secrets: Secrets,
        token: str,
        others: list[AnyConnector],
    ) -> None:
        super().__init__(list(config.agents.values()))
        self.url = ""
        self._settings = config.web
        self._store = store
        self._secrets = secrets
        self._others = others
        self._events = Events()
        self._metrics = Metrics(list(config.agents))
        self._sources = Sources(config, store, state, secrets.scrub)
        self._drafts: dict[str, Json] = {}  # By conversation, for a page that opens in mid-turn.
        chats, view = chat.ChatRoutes(self._sources, self._drafts, self._receive, self._answer), self._handler
        app = web.Application(
            middlewares=[guard.guard(config.web, token)], client_max_size=chat.MAX_REQUEST_BYTES
        )
        app.on_response_prepare.append(guard.add_headers)
        one = "/api/conversations/{id}"
        app.add_routes(
            [
                web.get("/", self._page, name="page"),
                web.static("/static", STATIC, name="static"),
                web.get("/healthz", self._health, name="health"),
                web.get("/metrics", self._scrape),
                web.get("/api/agents", view(overview.agents)),
                web.get("/api/events", self._events.stream),
                web.get("/api/file", chats.file),
                web.get("/api/conversations", view(overview.conversation_list)),
                web.get("/api/waiting", view(overview.waiting)),
                web.get("/api/search", view(search.search)),
                web.get("/api/work", view(work.work)),
                web.get("/api/budgets", view(work.used_up)),
                web.post("/api/budgets/lift", view(work.lift)),
                web.post("/api/schedules/{action:run|pause|resume}", view(work.change_schedule)),
                web.post("/api/runs/{job}/{action:stop|retry}", view(work.change_run)),
                web.get(one, view(details.conversation)),
                web.get(f"{one}/project", view(details.project)),
                web.get(f"{one}/history", view(reading.history_page)),
                web.get(f"{one}/checkpoints/{{name}}", view(changes.checkpoint)),
                web.post(f"{one}/checkpoints/{{name}}/restore", view(changes.restore)),
                web.get(f"{one}/turns/{{name}}", view(changes.turn)),
                web.post(f"{one}/turns/{{name}}/{{action:undo|redo}}", view(changes.undo)),
                web.get(f"{one}/messages", chats.history),
                web.post(f"{one}/messages", chats.send),
            ]
        )
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)

    async def start(self, reception: Reception) -> None:
        self._reception, host, port = reception, self._settings.host, self._settings.port
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, host, port).start()
        except OSError as error:
            problem = (
                "is already in use"
                if error.errno == errno.EADDRINUSE
                else f"cannot be used ({error.strerror})"
            )
            raise ConnectError(
                f"Port {port} on {host} {problem}. Choose another with --web-port, or use --no-web."
            ) from None
        shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        self.url, self.connected_since = f"http://{shown}:{self._runner.addresses[0][1]}/", time.time()

    async def stop(self) -> None:
        self._events.close()
        if self._runner.server:
            await self._runner.cleanup()
        self._sources.workspaces.close()

    def reconfigure(self, agents: list[Agent]) -> None:
        super().reconfigure(agents)
        self._sources.config = replace(self._sources.config, agents={each.name: each for each in agents})

    def render(self, reply: Reply, address: Address) -> list[Json]:
        return [rendering.render(reply)]

    async def post(self, address: Address, piece: Json, key: str) -> str:
        conversation = chat.conversation_at(address)
        entry = {"key": key.rpartition("#")[0], "at": time.time(), "reply": piece}
        if piece["is_draft"]:
            self._drafts[conversation] = entry
        elif self._drafts.get(conversation, {}).get("key") == entry["key"]:
            del self._drafts[conversation]
        self._events.publish({"type": "reply", "conversation": conversation, "entry": entry})
        return key

    async def edit(self, address: Address, reference: str, piece: Json, key: str) -> None:
        await self.post(address, piece, reference)

    async def upload(self, address: Address, name: str, content: bytes, key: str) -> None:
        """The reply names its file, and the page fetches that from the store."""

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        if (
            content := await retry_while_store_down(lambda: self._store.run(files.get, attachment.url or ""))
        ) is None:
            raise Refused("it is no longer stored")
        return content

    # As a watcher of the gateway.

    def changed(self, conversation: str) -> None:
        self._events.publish({"type": "changed", "conversation": conversation})

    def measured(self, measurement: Measurement) -> None:
        self._metrics.count(measurement)

    async def _receive(self, conversation: str, incoming: Incoming) -> Receipt:
        receipt = await self._reception.receive(self, incoming)
        if receipt is Receipt.STORED:
            self._events.publish({"type": "said", "conversation": conversation})
        return receipt

    def _handler(self, view: View) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            found = await view(self._sources, request)
            if request.method == "POST":
                self.changed(request.match_info.get("id") or found.get("conversation", ""))
            return self._answer(found)

        return handle

    def _answer(self, data: Json) -> web.Response:
        return web.json_response(scrub_json(data, self._secrets.scrub))

    async def _page(self, _: web.Request) -> web.FileResponse:
        return web.FileResponse(STATIC / "index.html")

    async def _health(self, _: web.Request) -> web.Response:
        try:
            await asyncio.wait_for(self._store.run(key_value.get, ""), HEALTH_SECONDS)
            is_well = all(each.is_connected for each in self._others)
        except (StoreUnavailable, TimeoutError):
            is_well = False
        return web.json_response({"status": "ok" if is_well else "degraded"}, status=200 if is_well else 503)

    async def _scrape(self, _: web.Request) -> web.Response:
        body = await self._store.run(self._metrics.scrape)
        return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})
