"""What API gateways, logins and subscriptions do to Claude Code."""

import json
import time

import pytest

from headway.context.events import INPUT_FIELDS
from headway.context.transcript import measure
from headway.demo.model import Step
from tests.support.shell import headway_async


def usage(tokens, **more):
    return dict(zip(INPUT_FIELDS, (3, 1000, tokens - 1003), strict=True), output_tokens=50, **more)


ITERATIONS = [
    usage(153_796, type="message"),
    usage(160_000, type="advisor_message", model="claude-opus-4-6"),
    usage(154_883, type="message"),
]
REPORTS = {
    "only at the end": Step("Okay.", tokens=154_883, opening_usage=dict.fromkeys(INPUT_FIELDS, 0)),
    "in part at the end": Step("Okay.", tokens=154_883, final_usage={"input_tokens": 3, "output_tokens": 50}),
    "in iterations": Step("Okay.", tokens=153_796, final_usage=usage(308_679, iterations=ITERATIONS)),
}


@pytest.mark.parametrize("report", REPORTS)
async def test_the_meter_has_the_true_size_however_usage_is_reported(world, report):
    person = await world.start()
    world.model.plan(REPORTS[report])
    await person.ask("Go")
    assert "154,883 / 200,000 tokens" in await person.status()
    await world.stop()
    for meter in (world.stored()[1].meter, measure(world.transcripts()[0])):
        assert (meter.tokens, meter.messages, meter.compactions) == (154_883, 1, 0)


def write_settings(folder, settings):
    (folder / ".claude").mkdir(exist_ok=True)
    (folder / ".claude/settings.json").write_text(json.dumps(settings))


@pytest.mark.parametrize(
    ("source", "percent", "point"), [("variable", "47.5", 85_500), ("settings", "50%", 90_000)]
)
async def test_the_compaction_point_follows_the_percent_override(world, source, percent, point):
    override = {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": percent}
    world.env.update(override) if source == "variable" else write_settings(world.repo, {"env": override})
    person = await world.start()
    world.model.plan(Step("Okay."), Step("Okay.", tokens=point - 200), Step("Okay.", tokens=point))
    for _ in range(3):
        await person.ask("Go")
    assert f"Auto-compact at {point:,}" in await person.status() and "compacted" not in person.text
    await person.ask("Go", "Context compacted")


@pytest.mark.parametrize(
    "login",
    [{"apiKeyHelper": "echo dummy-from-settings"}, {"env": {"ANTHROPIC_API_KEY": "dummy-from-settings"}}],
)
async def test_a_login_in_the_user_s_settings_works_and_nothing_else_of_them_applies(world, login):
    del world.env["ANTHROPIC_API_KEY"]
    hook = {"hooks": [{"type": "command", "command": "echo Said by the user hook"}]}
    write_settings(world.home, {**login, "hooks": {"UserPromptSubmit": [hook]}})
    person = await world.start(allowed_users=["U1"])
    await person.ask("Go")
    assert "user hook" not in world.sent()
    assert "dummy-from-settings" not in str([each.cmdline() for each in world.agent_processes()])
    assert "✓ Login" in (await headway_async("doctor", cwd=world.root, env=world.env)).stdout


@pytest.mark.parametrize(("sources", "sign"), [(["project"], "✓"), ([], "✗")])
async def test_the_doctor_looks_for_a_login_where_a_turn_would(world, sources, sign):
    del world.env["ANTHROPIC_API_KEY"]
    write_settings(world.repo, {"apiKeyHelper": "echo dummy"})
    person = await world.start(setting_sources=sources)
    await person.ask("Go", "Okay." if sources else "not logged in")
    found = await headway_async("doctor", cwd=world.root, env=world.env, status=int(not sources))
    assert f"{sign} Login" in found.stdout


async def test_a_weekly_limit_is_told_with_the_time_that_it_resets(world):
    del world.env["ANTHROPIC_API_KEY"]
    world.env["CLAUDE_CODE_OAUTH_TOKEN"] = "dummy"
    world.env |= {"HTTPS_PROXY": world.model.url, "NO_PROXY": "127.0.0.1"}  # So that it asks no other host.
    resets = int(time.time()) + 3 * 86400
    limit = {"status": "rejected", "reset": str(resets), "representative-claim": "seven_day"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    world.model.improvise = lambda _: Step(error=(429, "rate limited"), headers=headers)
    told = await (await world.start()).ask("Go", "❌")
    assert "weekly limit" in told and f"<!date^{resets}^" in told and "Wait a little" not in told
