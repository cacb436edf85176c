"""Usage: [HISTORY=CLONE] [HELD_OUT=CLONE] python -m bench [NAME…]"""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

from bench import checkpoints, commands, history, local, recall, retention, sync, turns
from tests.support.world import World

BENCHMARKS = [
    history.real_history,
    history.held_out_history,
    sync.team_history,
    recall.search_time,
    turns.worktree_turn,
    commands.small_status,
    commands.large_status,
    local.hooks,
    local.session_start,
    turns.warm_turn,
    turns.first_turn,
    turns.cluster_turn,
    commands.long_commands,
    commands.many_conversations,
    turns.idle_memory,
    checkpoints.snapshots,
    checkpoints.store_size,
    local.transcript,
    local.state_read,
    turns.words_kept,
    recall.locomo,
    recall.indexing,
    retention.old_history,
]


async def main(names):
    print("| Work | Headway | Baseline | Ratio | Target |\n|---|---|---|---|---|")
    for benchmark in (each for each in BENCHMARKS if not names or each.__name__ in names):
        with tempfile.TemporaryDirectory() as folder:
            async with World(Path(folder).resolve()) as world:
                os.environ.clear()  # The bare SDK client passes this process's environment on.
                os.environ.update(world.env)
                world.slack.post_limit.per_second = 10**6
                async for row in benchmark(world):
                    print(row, flush=True)


asyncio.run(main(sys.argv[1:]))
