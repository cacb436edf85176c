import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")

SAMPLES = Path(__file__).parents[2] / "shared" / "samples"
INHERITED = ("ANTHROPIC_", "CLAUDE", "HEADWAY_", "SLACK_", "DISCORD_", "GIT_", "XDG_")


@pytest.fixture(autouse=True)
def home(tmp_path_factory):
    """An empty home, and none of this machine's settings or credentials, for every test."""
    before = dict(os.environ)
    for name in before:
        if name.startswith(INHERITED) or name.upper().endswith("_PROXY"):
            del os.environ[name]
    folder = tmp_path_factory.mktemp("home")
    os.environ.update(HOME=str(folder), GIT_CONFIG_NOSYSTEM="1")
    yield folder
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture
def samples():
    if not SAMPLES.is_dir():
        pytest.skip("the real sample files are not beside this checkout")
    return SAMPLES
