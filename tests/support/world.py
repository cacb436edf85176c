"""Everything around a gateway: a repository, a config, the scripted model and the chat servers."""

import asyncio
import json
import os
import signal
import uuid
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path

import aiohttp
import psutil

from headway.agent.reaper import VARIABLE
from headway.app.installation import Installation
from headway.app.services import gateway_of
from headway.app.start import serving
from headway.config.yaml_file import merge
from headway.connectors.terminal.connector import TerminalConnector
from headway.demo import sandbox
from headway.demo.model import ScriptedModel
from headway.project.project import Project
from headway.store import conversations
from headway.store.schema import open_store
from tests.peers.discord import FakeDiscord
from tests.peers.slack import FakeSlack
from tests.support.forking import Forked
from tests.support.people import InTerminal, OnDiscord, OnSlack, OnWeb
from tests.support.shell import HEADWAY
from tests.support.waiting import until

WEB_TOKEN = "the-web-token-of-the-tests"
PEOPLE = ["U1", "U2", "U3", "1", "2", "3"]  # On Slack and on Discord.
CHATS = {
    "slack": {"channels": [{"id": "C1", "mode": "auto"}, {"id": "C2", "mode": "auto"}]},
    "discord": {"guilds": [{"id": "20", "channels": [{"id": "30", "mode": "auto"}]}]},
}


class Process:
    """A real `headway` process, with its output in a file."""

    def __init__(self, child, log):
        self.child, self._log = child, log

    @property
    def output(self):
        return self._log.read_text()

    async def stop(self, how=signal.SIGTERM):
        with suppress(ProcessLookupError):
            self.child.send_signal(how)
        return await self.child.wait()

    async def kill(self):
        await self.stop(signal.SIGKILL)


class World:
    def __init__(self, root, forks=False):
        self.forks, self.prepare, self.state_dir = forks, None, None
        self.root, self.home, self.config = root, root / "home", root / "headway.yaml"
        self.stack, self._running = AsyncExitStack(), AsyncExitStack()

    async def __aenter__(self):
        self.home.mkdir()
        self.model = await self.stack.enter_async_context(ScriptedModel())
        self.slack = await self.stack.enter_async_context(FakeSlack())
        self.discord = await self.stack.enter_async_context(FakeDiscord())
        self.http = await self.stack.enter_async_context(aiohttp.ClientSession())
        self.repo = sandbox.repository(self.root / "repo", "main", {"app.py": "print('hello')\n"})
        self.project = Project(self.repo)
        self.env = sandbox.environment(self.home, self.model.url) | {"HEADWAY_WEB_TOKEN": WEB_TOKEN}
        self.env |= self.slack.environment | self.discord.environment
        return self

    async def __aexit__(self, *_):
        await self.stop()
        await self.stack.aclose()

    def configure(self, *platforms, fleet=None, others=(), **agent):
        """One agent, `coder`, on Slack unless other platforms are named. `others` are variants of it.

        A setting of None is left out.
        """
        platforms = platforms or ("slack",)
        chat = {name: CHATS[name] for name in platforms if name in CHATS}
        first = {"name": "coder", "model": "claude-sonnet-4-6", "working_directory": "repo", "chat": chat}
        merged = (merge(first | {"allowed_users": PEOPLE}, each) for each in (agent, *others))
        agents = [{key: value for key, value in each.items() if value is not None} for each in merged]
        top = {"web": {"enabled": "web" in platforms, "port": 0}, "gateway": {"shutdown_grace_seconds": 0}}
        self.config.write_text(json.dumps(merge(top, fleet or {}) | {"agents": agents}, indent=1))

    async def start(self, *platforms, **settings):
        """A gateway in this process, which is quicker. With no arguments, it keeps the config that it has."""
        if platforms or settings or not self.config.exists():
            self.configure(*platforms, **settings)
        self.gateway, self.store, self.url = await self._running.enter_async_context(
            serving(self._installation())
        )
        if "web" in platforms[:1]:
            return await OnWeb(self).listen()
        return OnDiscord(self.discord) if "discord" in platforms[:1] else OnSlack(self.slack)

    async def start_terminal(self, capsys, **settings):
        self.configure("terminal", **settings)
        installation, downloads = self._installation(), self.root / "downloads"
        terminal = TerminalConnector(installation.config.agent("coder"), downloads)
        self.gateway, self.store = await self._running.enter_async_context(
            gateway_of(installation, lambda _: [terminal])
        )
        return InTerminal(terminal, capsys, downloads)

    async def stop(self):
        await self._running.aclose()

    async def restart(self):
        await self.stop()
        await self.start()

    async def spawn(self, *arguments, ready="is ready", env=None, prepare=None):
        log, env = self.root / f"{uuid.uuid4().hex}.log", env or self.env
        with log.open("w") as file:
            if self.forks:
                child = Forked(arguments, self.root, env, os.devnull, log, log, prepare or self.prepare)
            else:
                child = await asyncio.create_subprocess_exec(
                    *HEADWAY, *arguments, cwd=self.root, stdout=file, stderr=file, env=env
                )
        process = Process(child, log)
        self.stack.push_async_callback(process.kill)
        await until(
            lambda: ready in process.output or child.returncode is not None, 60, lambda: process.output
        )
        assert ready in process.output, process.output
        return process

    async def request(self, method, path, headers=None, **options):
        headers = {"Authorization": f"Bearer {WEB_TOKEN}"} | (headers or {})
        return await self.http.request(method, self.url.rstrip("/") + path, headers=headers, **options)

    def stored(self, conversation="coder:slack:C1"):
        with closing(open_store(self.root / ".headway/headway.db")) as store:
            return store.run_here(conversations.load, conversation)

    def sent(self, index=-1):
        """All the text that the model got in one call."""
        return "\n".join(self.model.calls[index].texts)

    def transcripts(self):
        return list(self.home.glob(".claude/projects/*/*.jsonl"))

    def labels(self):
        return [each.label for each in self.project.checkpoints()]

    def agent_processes(self, name=None):
        """Claude Code and its tools, known by this world's own home."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                env = process.environ()
                is_ours = VARIABLE in env and env.get("HOME", "").startswith(f"{self.root}/")
                if is_ours and name in (None, Path(process.exe()).name):
                    found.append(process)
        return found

    def _installation(self):
        os.environ.update(self.env)
        self.installation = Installation.find(self.config, self.state_dir)
        return self.installation
