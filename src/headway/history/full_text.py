"""Which passages have a term. Only this differs between SQLite's index and PostgreSQL's."""

from collections.abc import Sequence
from typing import Any

from headway.history.scope import Scope
from headway.history.sql import Db, is_sqlite, run

SAMPLE = 2000
SPARSE = 0.25  # In a scope that is denser than this, matching its tags costs more than it saves.
# The best plan depends on how common a term is, so none may be kept. And trying `@@` on row after row is
# dearer than PostgreSQL assumes, which would make it read through the table where the index is faster.
PLANNER_SETTINGS = """SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL cpu_operator_cost = 0.1;
    SET LOCAL cpu_index_tuple_cost = 1; SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0"""


class FullTextQuery:
    """For one scope, within one transaction."""

    def __init__(self, db: Db, scope: Scope) -> None:
        self._db, self._scope = db, scope
        if not is_sqlite(db):
            run(db, PLANNER_SETTINGS)
        # From its newest passages, because counting a large scope would take longer than searching it.
        keys = [row[0] for row in self._newest("key", scope.tags(), [], SAMPLE, scope.unfiltered())]
        self.newest: int = keys[0] if keys else 0
        self.oldest: int = keys[-1] if 0 < len(keys) < SAMPLE else 1
        self.density = len(keys) / (keys[0] - keys[-1] + 1) if keys else 0  # Its share of those keys.

    @property
    def size(self) -> float:
        """About how many passages the scope has."""
        return (self.newest - self.oldest + 1) * self.density

    def find(
        self, columns: str, limit: int, all_of: Sequence[str] = (), any_of: Sequence[str] = ()
    ) -> Sequence[Any]:
        """The newest first."""
        tags = self._scope.tags() if self.density < SPARSE else []
        groups = [*([each] for each in all_of), *([list(any_of)] if any_of else [])]
        return self._newest(columns, tags, groups, limit, self._scope) if self.density else []

    def _newest(
        self, columns: str, tags: list[str], groups: list[list[str]], limit: int, scope: Scope
    ) -> Sequence[Any]:
        """Of the passages that have a term of each group."""
        allowed, values = scope.where()
        quote, both, either = ('"', " AND ", " OR ") if is_sqlite(self._db) else ("'", " & ", " | ")
        wanted = both.join(
            f"({either.join(quote + each + quote for each in group)})" for group in [*groups, tags] if group
        )
        if not wanted:
            source, order = "passages WHERE", "key"
        elif is_sqlite(self._db):  # CROSS JOIN keeps SQLite from beginning at the other side.
            source = "full_text CROSS JOIN passages ON key = full_text.rowid WHERE full_text MATCH ? AND"
            order, values = "full_text.rowid", [wanted, *values]
        else:
            source, order, values = "passages WHERE terms @@ CAST(? AS tsquery) AND", "key", [wanted, *values]
        return run(
            self._db,
            f"SELECT {columns} FROM {source} {allowed} ORDER BY {order} DESC LIMIT {limit:d}",
            *values,
        )
