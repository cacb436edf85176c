import pytest

from headway.connectors.discord.connector import DiscordConnector
from headway.connectors.slack.connector import SlackConnector
from headway.gateway import status_lines
from headway.gateway.connector import Connector
from tests.support.page import browsing, running, start


@pytest.fixture(scope="session")
def browser_address(chromium, tmp_path_factory):
    with running(chromium, tmp_path_factory.mktemp("browser")) as address:
        yield address


@pytest.fixture
async def blank(browser_address):
    """A browser's tab, for a test that starts its own gateway."""
    async with browsing(browser_address) as opened:
        yield opened


@pytest.fixture
async def page(world, blank):
    await start(world, blank)
    return blank


@pytest.fixture
def quick_drafts(monkeypatch):
    """For a test that waits for a draft or a status line, and is not about their pace."""
    monkeypatch.setattr(Connector, "draft_delay", 0.1)
    monkeypatch.setattr(SlackConnector, "edit_interval", 0.2)
    monkeypatch.setattr(DiscordConnector, "edit_interval", 0.2)
    monkeypatch.setattr(status_lines, "LOOK_SECONDS", 0.05)
    monkeypatch.setattr(status_lines, "RETRY_SECONDS", 0.1)
    monkeypatch.setattr("headway.connectors.slack.connector.OLD_STATUS_SECONDS", 0.3)
