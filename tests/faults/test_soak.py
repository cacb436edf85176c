import pytest

from tests.faults.history_soak import forget_soak
from tests.faults.soak import missed, soak, worktree_soak


async def test_a_short_soak(world):
    result = await soak(world, messages=80, conversations=6, kills=3, tick_seconds=5)
    assert [result[key] for key in ("lost", "doubled", "out_of_order", "stray_processes")] == [[], [], [], 0]
    assert (result["runs_missed"], result["runs_doubled"]) == ([], 0)
    assert result["steered"] > 0


@pytest.mark.parametrize(
    ("statuses", "outages", "expected"),
    [
        ("completed completed completed", [], [30]),
        ("completed completed completed", [(25, 35)], []),
        ("completed failed failed", [], [30]),
        ("failed failed failed", [], []),
    ],
)
def test_the_soak_notices_a_due_time_that_had_no_run_and_no_reason(statuses, outages, expected):
    runs = [(10 * n, {"status": each, "at": 10 * n + 1}) for n, each in enumerate(statuses.split())]
    assert missed([*runs, (40, None)], outages, tick_seconds=10) == expected


async def test_kills_in_a_worktree_s_life(world):
    assert await worktree_soak(world, rounds=1) == {"worktree_kills": 4, "worktree_faults": []}


async def test_the_next_start_finishes_a_killed_forget(world):
    assert (await forget_soak(world, rounds=1))["forget_faults"] == []
