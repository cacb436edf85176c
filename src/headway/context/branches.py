"""A transcript is a tree. A rewind deletes nothing: the next row only names an earlier one as its parent."""

from typing import Any

from headway.context.entries import ExchangeStatus

KEY_CHARACTERS = 13  # Of a row's uuid. It is enough within one session, and there are many to remember.


class Branches:
    """Which exchanges lead up to the latest row. `to_json` has all that it needs to go on later."""

    def __init__(self, stored: dict[str, Any] | None = None) -> None:
        stored = stored or {}
        # Each exchange, with the number of the one that it follows. The first stands for the start.
        self._exchanges: list[tuple[str | None, int]] = stored.get("exchanges", [(None, 0)])
        self._of_row: dict[str, int] = stored.get("rows", {})
        self._head: int = stored.get("head", 0)

    @property
    def current(self) -> str | None:
        return self._exchanges[self._head][0]

    def begin(self, exchange: str) -> None:
        self._exchanges.append((exchange, self._head))
        self._head = len(self._exchanges) - 1

    def knows(self, row: str) -> bool:
        return _key(row) in self._of_row

    def add(self, row: str) -> None:
        self._of_row.setdefault(_key(row), self._head)

    def go_on_from(self, parent: str | None) -> list[tuple[str, ExchangeStatus]]:
        """The exchanges that this abandons or takes up again. A row that was skipped is taken for recent."""
        head = 0 if parent is None else self._of_row.setdefault(_key(parent), self._head)
        if head == self._head:
            return []
        before, after, self._head = self._line(self._head), self._line(head), head
        return [
            *((each, ExchangeStatus.REWOUND) for each in before if each not in after),
            *((each, ExchangeStatus.RESUMED) for each in after if each not in before),
        ]

    def to_json(self) -> dict[str, Any]:
        return {"exchanges": self._exchanges, "rows": self._of_row, "head": self._head}

    def _line(self, number: int) -> dict[str, None]:
        line: dict[str, None] = {}
        while number:
            exchange, number = self._exchanges[number]
            line[str(exchange)] = None
        return line


def _key(row: str) -> str:
    return row[:6] + row[6 - KEY_CHARACTERS :] if len(row) > KEY_CHARACTERS else row
