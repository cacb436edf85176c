import asyncio
import inspect
import time


async def until(condition, seconds=30, explain=lambda: ""):
    """The condition's first true value. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value := (await value if inspect.isawaitable(value) else value):
            return value
        assert time.monotonic() < deadline, f"It did not come true. {explain()}"
        await asyncio.sleep(0.01)
