"""`headway install`, `uninstall`, and what the doctor says of the plugin."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from headway.app.doctor import examine_plugin
from headway.plugin.installing import Installer
from headway.plugin.statusline import status_line
from headway.project import Project
from tests.plugin.in_process import headway


@pytest.fixture
def claude_on_the_path(tmp_path):
    def put(version):
        (program := tmp_path / "claude").write_text(f"#!/bin/sh\necho '{version} (Claude Code)'\n")
        program.chmod(0o755)

    os.environ["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    put("2.1.358")
    return put


@pytest.mark.parametrize("scope", [[], ["--user"]])
def test_installing_is_repeatable_and_keeps_other_settings(repo, home, scope):
    path = home / ".claude/settings.json" if scope else repo / ".claude/settings.local.json"
    own = {
        "model": "opus",
        "statusLine": {"type": "command", "command": "mine"},
        "enabledPlugins": {"a@b": True},
    }
    path.parent.mkdir()
    path.write_text(json.dumps(own), encoding="utf-8-sig")
    for options, is_kept in (([], True), ([], True), (["--replace-statusline"], False), ([], False)):
        headway("install", *scope, *options, cwd=repo)
        assert (json.loads(path.read_text())["statusLine"] == own["statusLine"]) == is_kept
    line = json.loads(path.read_text())["statusLine"]["command"]
    assert (
        "main"
        in subprocess.run(line, shell=True, input="{}", cwd=repo, capture_output=True, text=True).stdout
    )
    for _ in range(2):
        headway("uninstall", *scope, cwd=repo)
        assert json.loads(path.read_text()) == own and not (home / ".claude/skills/headway").exists()
    path.write_text("{broken")
    assert "Nothing was changed" in headway("install", *scope, cwd=repo, status=1).stderr


def test_the_doctor_follows_the_plugin_s_state(repo, home, monkeypatch, claude_on_the_path):
    def found():
        return "\n".join(f"{level}: {text}" for level, _, text in examine_plugin(has_gateway=False))

    monkeypatch.chdir(repo)
    installer, plugin = Installer(repo), home / ".claude/skills/headway"
    assert "warning: It is not installed" in found()
    installer.install(False)
    assert re.fullmatch(
        r"ok: installed, current, and enabled in .*\nok: .*claude is version 2.1.358", found()
    )
    for name in ("commands/pin.md", "skills/progress/SKILL.md", "commands/retired.md", "bin/headway"):
        (plugin / name).write_text("Old")
        assert "warning: It is out of date" in found()
        assert installer.refresh() and "current" in found() and not installer.refresh()
    (home / ".claude/settings.json").write_text('{"disableAllHooks": true}')
    assert "problem: It cannot work with hooks off" in found()
    shutil.rmtree(plugin)
    assert "is gone" in found()
    installer.install(False)
    installer.settings.write_text('{"enabledPlugins": {"headway@skills-dir": false}}')
    assert "settings.local.json turns it off" in found()
    installer.settings.write_text("{")
    assert "problem: Cannot read" in found()


def test_an_old_claude_is_named_by_install_and_the_doctor(repo, claude_on_the_path):
    assert headway("install", cwd=repo).stderr == ""
    claude_on_the_path("2.1.213")
    assert "is a fork. Run `claude update`" in headway("install", cwd=repo).stderr
    claude_on_the_path("2.1.99")
    found = headway("doctor", cwd=repo, status=1).stdout
    assert "✓ Plugin: installed" in found and re.search("✗ Your claude: .* 2.1.99, which is too old", found)


def test_uninstall_names_what_stays_and_its_commands_remove_that(repo, home):
    for scope in ([], ["--user"]):
        headway("install", *scope, cwd=repo)
    Project(repo).checkpoint()
    headway("recall", "anything", cwd=repo)
    status_line({"session_id": "s", "context_window": {"current_usage": {"input_tokens": 9}}})
    told = headway("uninstall", cwd=repo).stdout
    assert all(each in told for each in ("history", "checkpoints", "session files", "uninstall --user"))
    subprocess.run("\n".join(re.findall("rm -r .*", told)), shell=True, check=True)
    assert "rm -r" not in headway("uninstall", cwd=repo).stdout and (repo / "app.py").exists()
    assert not list(Path(home, ".local/share/headway/history").iterdir())
