"""A place where Claude Code can reach nothing of the user's: no login, no settings, and no real API."""

import os
from pathlib import Path

from headway.project.git.process import git

KEPT = ("PATH", "LANG", "LC_ALL", "TERM", "TMPDIR", "TZ", "PYTHONPATH")


def environment(home: Path, model_url: str) -> dict[str, str]:
    return {name: os.environ[name] for name in KEPT if name in os.environ} | {
        "HOME": str(home),
        "CLAUDE_CONFIG_DIR": str(home / ".claude"),
        "ANTHROPIC_BASE_URL": model_url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "GIT_CONFIG_NOSYSTEM": "1",
    }


def repository(folder: Path, branch: str, files: dict[str, str]) -> Path:
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_text(content)
    git(folder, "init", "--quiet", f"--initial-branch={branch}")
    git(folder, "add", ".")
    git(folder, "-c", "user.name=Headway", "-c", "user.email=", "commit", "--quiet", "--message=Start")
    return folder
