import time
from collections import defaultdict

from aiohttp import web


class Server:
    """An aiohttp application on a free loopback port."""

    async def __aenter__(self):
        app = web.Application(client_max_size=64 << 20)
        app.add_routes(self.routes())
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.host = f"127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()


class Buckets:
    """Token buckets, one for each key."""

    def __init__(self, burst, per_second):
        self.burst, self.per_second, self.refusals = burst, per_second, 0
        self._levels = defaultdict(lambda: (burst, time.monotonic()))

    def admit(self, key):
        level, at = self._levels[key]
        level = min(self.burst, level + (time.monotonic() - at) * self.per_second)
        self._levels[key] = (level - (level >= 1), time.monotonic())
        self.refusals += level < 1
        return level >= 1
