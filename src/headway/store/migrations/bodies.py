"""What several migrations need."""

from collections.abc import Callable

import sqlalchemy as sa

from headway.types import Json


def rewrite_bodies(
    db: sa.Connection, name: str, key: str, change: Callable[[Json], Json], only: str = "1 = 1"
) -> None:
    table = sa.table(name, sa.column(key), sa.column("body", sa.JSON))
    for row_key, body in db.execute(sa.select(table).where(sa.text(only))).all():
        if (changed := change(dict(body))) != body:
            db.execute(table.update().where(table.c[key] == row_key).values(body=changed))
