"""Configs as people type them, and as `headway init` writes them."""

import json

import pytest

from headway.config.loader import load_config
from headway.config.unattended import seconds_in
from tests.support.shell import git, headway


def test_choices_and_zones_take_any_letter_case(tmp_path):
    schedules = {"s": {"type": "Cron", "cron": "@daily", "timezone": "europe/berlin"}}
    hook = {"type": "WEBHOOK", "url": "http://127.0.0.1/", "method": "put", "on_events": ["Failed"]}
    defaults = {"permission_mode": "acceptedits", "schedules": schedules, "hooks": {"on_error": [hook]}}
    (file := tmp_path / "headway.yaml").write_text(
        json.dumps({"defaults": defaults, "agents": [{"name": "Mixed"}, {"name": "b"}]})
    )
    agent = load_config(file).agent("Mixed")
    [schedule], [hook] = agent.schedules.values(), agent.all_hooks
    assert (agent.permission_mode, schedule.type, schedule.timezone) == (
        "acceptEdits",
        "cron",
        "Europe/Berlin",
    )
    assert (hook.type, hook.method, hook.on_events) == ("webhook", "PUT", ["failed"])


def test_what_herdctl_can_run_loads(tmp_path):
    (file := tmp_path / "herdctl.yaml").write_text("""\
agents:
  - name: a
    session: {timeout: 1.5w}
    schedules:
      long: {type: interval, interval: 172800s}
    hooks:
      after_run: [{type: slack, channel_id: "#alerts"}]
      on_error:
""")
    agent = load_config(file).agent("a")
    assert (seconds_in(agent.session.timeout), agent.schedules["long"].next_after(0)) == (907_200, 172_800)
    assert [each.channel_id for each in agent.all_hooks] == ["#alerts"]


def test_outside_a_repository_init_writes_a_team_s_settings_which_start_as_they_are(tmp_path, repo):
    (folder := tmp_path / "config").mkdir()
    assert "set `working_directory`" in headway("init", cwd=folder).stdout
    assert "get no worktrees" in headway("config", "check", cwd=folder).stderr
    file = folder / "headway.yaml"
    file.write_text(file.read_text().replace("working_directory: .", f"working_directory: {repo}"))
    agent = (config := load_config(file)).agent("coder")
    assert (agent.isolation, agent.scope, agent.instances.max_concurrent) == ("worktree", "thread", 3)
    assert config.warnings == []


@pytest.mark.parametrize(
    ("remote", "base"),
    [("renamed", "origin/trunk"), ("away", "origin/main"), ("unknown", None), ("none", None)],
)
def test_init_writes_the_remote_s_default_branch(tmp_path, repo, remote, base):
    git(tmp_path, "clone", "-q", repo, clone := tmp_path / "clone")
    git(clone, "switch", "-qc", "feature")
    git(repo, "branch", "-m", "trunk")
    if remote in ("unknown", "none"):
        git(clone, "remote", "remove", "origin")
    if remote in ("away", "unknown"):
        git(clone, "config", "remote.origin.url", tmp_path / "gone")
    assert ("was not found" in headway("init", cwd=clone).stderr) == (remote == "unknown")
    assert load_config(clone / "headway.yaml").agent("coder").worktree.base == base
