"""How long a conversation waits for the store while old history is deleted."""

import asyncio
import time

from bench.recall import Prose, stores
from bench.timing import alone, samples
from headway.history import intake
from headway.store import files, key_value, retention


async def old_history(world):
    for name, store in stores(world):
        prose = Prose()
        for number in range(100):
            store.run_here(intake.add, f"c{number}", prose.messages(1000), str)
        for number in range(20):
            store.run_here(files.put, str(number), bytes(10 << 20))
        deleting, waits = asyncio.create_task(retention.delete_history(store, time.time())), []
        while not deleting.done():
            waits += (await samples(1, lambda store=store: store.run(key_value.put, "a", {}), pause=0.005))[0]
        title = f"The longest wait for a write while {deleting.result():,} old rows are deleted, {name}"
        yield alone(title, max(waits), "ms", 200)
