import json
import os

import pytest

from headway.project import Project
from tests.support.shell import git, headway
from tests.support.transcripts import boundary, call, prompt, write


def line(folder, tokens=None, used=None, size=1_000_000, **more):
    usage = tokens and {"input_tokens": 3, "cache_read_input_tokens": tokens - 3, "output_tokens": 900}
    window = {"context_window_size": size, "current_usage": usage, "used_percentage": used}
    given = {"session_id": "s", "workspace": {"current_dir": str(folder)}, "context_window": window, **more}
    return headway("statusline", input=json.dumps(given), cwd=folder).stdout


def test_it_agrees_with_claude_code_s_own_percentage(repo):
    Project(repo).init("shop")
    Project(repo).update({"currentChunk": {"method": "login\x1b\n"}})
    shown = "▰▰▰▰▱▱▱▱▱▱ 151,003 / 400,000 tokens · 62% remaining · ~59% until auto-compact · main · login\n"
    assert line(repo, 151_003, 38) == shown
    assert "151,003 / 1,000,000 tokens · 85% remaining" in line(repo, 151_003, 15)
    assert "151,003 tokens · 50% remaining · ~44% until" in line(repo, 151_003, 50)
    assert "151,003 tokens · 50% remaining" in line(repo, 151_003, 50)  # A guess does not become a fact.


@pytest.mark.parametrize(
    ("model", "variables", "settings", "ending"),
    [
        ("claude-sonnet-4-6", {}, {}, "60% remaining · ~52% until auto-compact"),
        ("claude-sonnet-4-6", {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "48"}, {}, "⚠ ~7% until auto-compact"),
        ("claude-sonnet-4-6", {"DISABLE_AUTO_COMPACT": "1"}, {}, "60% remaining"),
        ("claude-sonnet-4-6", {}, {"autoCompactEnabled": False}, "60% remaining"),
        ("claude-haiku-4-5-20251001", {}, {}, "60% remaining"),
    ],
)
def test_the_distance_follows_what_moves_the_compaction(repo, home, model, variables, settings, ending):
    os.environ.update(variables)
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text(json.dumps(settings), encoding="utf-8-sig")
    assert line(repo, 80_000, 40, 200_000, model={"id": model}).endswith(f" · {ending} · main\n")


def test_with_no_usage_it_reads_the_transcript_s_tail(repo, tmp_path):
    git(repo, "worktree", "add", "--quiet", "-b", "side", str(side := tmp_path / "side"))
    assert line(side) == "context not measured yet · side\n"
    path = write(tmp_path / "t.jsonl", call(20_000), prompt(), call(122_003), call(5, isSidechain=True))
    assert "122,003 / 200,000 tokens · 39% remaining" in line(side, size=200_000, transcript_path=str(path))
    line(side, 151_003, 15)
    write(path, call(20_000), call(166_000), boundary(postTokens=2768))
    assert "~22,768 / 1,000,000" in line(side, transcript_path=str(path))
