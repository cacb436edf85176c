import json
import shutil
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from ruamel.yaml import YAML

from headway.demo.model import Step
from headway.herdctl.session_files import read_entries
from tests.support.people import OnDiscord
from tests.support.shell import headway_async
from tests.support.transcripts import SESSION

NOW = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S}.000Z"
WRONG_USAGE = {"inputTokens": 50, "outputTokens": 3, "totalTokens": 53, "contextWindow": 200_000}
CLEAN = f"""\
version: 2
channels:
  '123':
    sessionId: {SESSION}
    lastMessageAt: 2026-03-02T10:15:00.000Z
"""


def write(world, platform, **content):
    (path := world.root / f".herdctl/{platform}-sessions/coder.yaml").parent.mkdir(
        parents=True, exist_ok=True
    )
    path.write_text(json.dumps({"version": 3, "agentName": "coder", **content}, indent=1))
    return path


def entry(session=None, **fields):
    return {"sessionId": session or str(uuid.uuid4()), "lastMessageAt": NOW, **fields}


async def test_channels_carry_on_where_they_were_and_can_go_back(world, caplog):
    person = await world.start("slack", "discord")
    world.model.plan(Step("Okay.", tokens=122_003))
    await person.ask("About walruses")
    await world.stop()
    shutil.rmtree(world.root / ".headway")
    session = world.transcripts()[0].stem
    bad = {"C2": entry("slack-coder-1234"), "C3": entry(lastMessageAt="yesterday"), "C4": "text"}
    original = write(world, "slack", channels={"C1": entry(session, contextUsage=WRONG_USAGE), **bad})
    write(world, "discord", channels={"30": entry(messageCount=12, contextUsage=WRONG_USAGE)})
    before = original.read_bytes()
    world.config.rename(world.root / "herdctl.yaml")
    world.config = world.root / "herdctl.yaml"

    await world.start()
    assert caplog.text.count("was skipped") == 3
    assert "122,003 / 200,000 tokens (window assumed)" in await person.status()
    without_transcript = await OnDiscord(world.discord).status()
    assert (
        "N/A" in without_transcript
        and "Messages: 12" in without_transcript
        and "53 /" not in without_transcript
    )
    await person.ask("Go on")
    assert "About walruses" in world.sent()
    await world.stop()
    stored = world.stored()
    assert "imported: 0" in (await headway_async("import", cwd=world.root)).stdout
    assert (world.stored(), original.read_bytes()) == (stored, before)

    await headway_async("export", "--to", "back", cwd=world.root)
    slack, discord = (
        YAML(typ="base").load(world.root / f"back/{each}-sessions/coder.yaml")
        for each in ("slack", "discord")
    )
    assert (slack["version"], slack["agentName"], slack["channels"]["C1"]["sessionId"]) == (
        "3",
        "coder",
        session,
    )
    assert (
        slack["channels"]["C1"]["lastMessageAt"].endswith("Z")
        and "contextUsage" not in discord["channels"]["30"]
    )
    assert "'30':" in (world.root / "back/discord-sessions/coder.yaml").read_text()


async def test_of_the_earliest_files_threads_the_newest_becomes_the_channel_s(world):
    older = entry(channelId="C1", lastMessageAt=str(datetime.now(UTC) - timedelta(hours=1)))
    write(world, "slack", version=1, threads={"1.1": older, "2.2": entry(SESSION, channelId="C1")})
    listing = await (await world.start()).ask("!sessions", "Sessions")
    assert f"`{SESSION[:8]}` context N/A · current" in listing and older["sessionId"][:8] in listing


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("'", ""),
        CLEAN.replace("T10:15:00.000Z", " 11:15:00+01:00"),
        CLEAN.replace(".000Z", ""),
    ],
)
def test_a_file_as_it_is_really_saved(tmp_path, saved):
    (clean := tmp_path / "clean.yaml").write_text(CLEAN)
    (other := tmp_path / "other.yaml").write_bytes(saved.encode())
    assert read_entries(other, pytest.fail) == read_entries(clean, pytest.fail) != []
