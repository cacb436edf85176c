import pytest

from tests.sync.team import Team


@pytest.fixture
def team(tmp_path):
    return Team(tmp_path.resolve() / "team")
