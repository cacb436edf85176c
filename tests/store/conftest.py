from contextlib import closing

import pytest

from headway.store.schema import open_store


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    return (
        tmp_path / "a.db" if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()
    )


@pytest.fixture
def store(location):
    with closing(open_store(location)) as opened:
        yield opened
