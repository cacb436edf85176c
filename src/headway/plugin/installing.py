"""Putting the plugin and the status line into Claude Code's settings, and taking them out again.

There is one copy of the plugin, in the user's folder, where it is off by default. A settings file turns it
on. Claude Code would not load a copy inside a project until the folder had been trusted.
"""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from headway import __version__
from headway.context.locating import claude_home
from headway.errors import HeadwayError
from headway.memory import session_record
from headway.plugin import brief_parts
from headway.project import location
from headway.project.checkpoints.turns import WRITING_TOOLS
from headway.project.folder import parse_object, replace_file, to_text
from headway.project.state.fields import dig
from headway.types import Json

PLUGIN_ID = "headway@skills-dir"
TEXTS = Path(__file__).with_name("texts")
ENTRY = "from headway.cli import main; main()"
HOOK_SECONDS = 60
OWN_TOOLS = "mcp__plugin_headway_headway__.*"
EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "SubagentStart",
    "PostToolUse",
    "PostToolUseFailure",
    "PreCompact",
    "Stop",
    "StopFailure",
    "SessionEnd",
)
# Each with its arguments and its description. `commands.py` has the answers. Those in TEXTS are the model's.
ANSWERED_BY_THE_HOOK = {
    "status": ("", "Show the context left, the workspace and the project"),
    "undo": ("[PATH] [all] [yes]", "Take back the file changes of this session's last turn"),
    "redo": ("[yes]", "Reverse this session's last undo"),
    "diff": ("[PATH]", "Show the file changes of this session's last turn"),
    "recall": ("[TEXT]", "Search what was said and done in this repository's sessions, or list them"),
    "why": ("FILE:LINE | COMMIT", "Show the requests behind a line, a function or a commit"),
    "resume": ("[N]", "List the recent sessions, or pick up the work of one"),
    "pin": ("[TEXT]", "Pin a rule that survives every compaction, or list the pins"),
    "unpin": ("N", "Remove a pin"),
    "checkpoint": ("[label]", "Save the project's state and working files"),
}
COMMAND = """\
---
description: {description}
argument-hint: "{arguments}"
disable-model-invocation: true
---
Headway's hook answers this command, so you see it only if the hook did not run. Tell the user that nothing
was done, and that `headway install` repairs the hook.
"""
SHIM = "bin/headway"  # Claude Code puts this folder on its tools' PATH.
LOADS_FROM, TELLS_FORKS_FROM = (2, 1, 157), (2, 1, 214)  # Versions of Claude Code.


class Installer:
    def __init__(self, project: Path | None) -> None:
        """With no project, for every project of this user."""
        home = Path(claude_home())
        self.plugin = home / "skills/headway"
        # The commands hold this machine's paths, so a project gets them in the file that is not shared.
        self._layers = [home / "settings.json"]
        self._layers += (
            [project / ".claude/settings.json", project / ".claude/settings.local.json"] if project else []
        )
        self.settings = self._layers[-1]
        self._record = self.plugin / "installs.json"  # The settings files that use the plugin.
        self._displaced = self.settings.with_name("statusline-before-headway.json")

    def install(self, replace_status_line: bool) -> bool:
        """False if someone else's status line was left in place."""
        lines = [line for layer in self._layers if (line := _read(layer).get("statusLine"))]
        settings, installs = _read(self.settings), _read(self._record)
        if self.plugin.exists() and not self._record.exists():
            raise HeadwayError(f"{self.plugin} exists, and Headway did not make it. Move it away first.")
        if not isinstance(settings.setdefault("enabledPlugins", {}), dict):
            raise HeadwayError(
                f"In {self.settings}, `enabledPlugins` must be an object. Nothing was changed."
            )
        settings["enabledPlugins"][PLUGIN_ID] = True
        installs[str(self.settings)], displaced = True, None
        if takes_line := replace_status_line or not lines or _is_ours(lines[-1]):
            if "statusLine" in settings and not _is_ours(settings["statusLine"]):
                displaced = {"statusLine": settings["statusLine"]}
            settings["statusLine"] = {"type": "command", "command": _command("statusline")}
        with _writing():
            _write(self._record, installs)
            if displaced:
                _write(self._displaced, displaced)
            self._write_plugin()
            self._keep_out_of_git()
            _write(self.settings, settings)
        return takes_line

    def uninstall(self) -> bool:
        """False if there was nothing to take out."""
        before, settings, installs = _read(self.settings), _read(self.settings), _read(self._record)
        installs.pop(str(self.settings), None)
        if _is_ours(settings.get("statusLine")):
            del settings["statusLine"]
            settings |= _read(self._displaced)
        if isinstance(plugins := settings.get("enabledPlugins"), dict) and PLUGIN_ID in plugins:
            del plugins[PLUGIN_ID]
            if not plugins:
                del settings["enabledPlugins"]
        with _writing():
            if settings != before:
                self._write_or_remove(settings)
            self._displaced.unlink(missing_ok=True)
            if installs:
                _write(self._record, installs)
            elif self._record.exists():
                import shutil

                shutil.rmtree(self.plugin)
                shutil.rmtree(session_record.folder(), ignore_errors=True)
        return settings != before

    def refresh(self) -> bool:
        """Writes the plugin's files again where they differ from this release's. False if none does."""
        if not (self.is_installed and self.outdated()):
            return False
        with _writing():
            self._write_plugin()
        return True

    @property
    def is_installed(self) -> bool:
        return self._record.exists()

    def outdated(self) -> dict[Path, bytes | None]:
        """The plugin's files that differ from this release's. None stands for one that it no longer has."""
        present = (
            path for kind in ("commands", "agents", "skills") for path in self.plugin.glob(f"{kind}/**/*.md")
        )
        wanted = {
            self.plugin / name: text.encode(errors="surrogateescape")
            for name, text in _plugin_files().items()
        }
        return {
            path: wanted.get(path)
            for path in {*present, *wanted}
            if not path.is_file() or path.read_bytes() != wanted.get(path)
        }

    def setting(self, *keys: str) -> tuple[object, Path | None]:
        """The value that holds here, and the file that it comes from."""
        values = ((dig(_read(layer), *keys), layer) for layer in reversed(self._layers))
        return next((each for each in values if each[0] is not None), (None, None))

    def has_outdated_status_line(self) -> bool:
        line, _ = self.setting("statusLine")
        return (
            _is_ours(line)
            and ENTRY in (command := dig(line, "command"))
            and command != _command("statusline")
        )

    def _keep_out_of_git(self) -> None:
        """They hold this machine's paths. Claude Code does this only once it has written the file itself."""
        if len(self._layers) == 1 or not (
            repository := location.repository_of(str(self.settings.parents[1]))
        ):
            return
        exclude = Path(repository.common_dir, "info", "exclude")
        lines = exclude.read_bytes().splitlines() if exclude.exists() else []
        if missing := [
            rule
            for each in (self.settings, self._displaced)
            if (rule := f"**/.claude/{each.name}".encode()) not in lines
        ]:
            exclude.parent.mkdir(exist_ok=True)
            exclude.write_bytes(b"\n".join([*lines, *missing, b""]))

    def _write_or_remove(self, settings: Json) -> None:
        if settings or self.settings.is_symlink():
            _write(self.settings, settings)
        else:
            self.settings.unlink()

    def _write_plugin(self) -> None:
        """Each file is replaced whole, since another session may be starting."""
        for path, content in self.outdated().items():
            if content is None:
                path.unlink(missing_ok=True)
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                replace_file(str(path), content, str(self.plugin))
        (self.plugin / SHIM).chmod(0o755)


def check_claude() -> tuple[Literal["ok", "warning", "problem"], str]:
    """Whether the `claude` on the PATH can run the plugin. It is not the one that the SDK ships."""
    import shutil
    import subprocess

    if (program := shutil.which("claude")) is None:
        return "warning", "There is no `claude` on the PATH, so its version was not checked."
    try:
        said = subprocess.run(
            [program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=20
        ).stdout
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        return "warning", f"{program} does not run ({error})."
    if (found := re.search(r"(\d+)\.(\d+)\.(\d+)", said)) is None:
        return "warning", f"{program} did not tell its version."
    version, it = tuple(map(int, found.groups())), f"{program} is version {found[0]}"
    fix = f"Run `claude update`, for {'.'.join(map(str, TELLS_FORKS_FROM))} or later."
    if version < LOADS_FROM:
        return "problem", f"{it}, which is too old to load the plugin. {fix}"
    if version < TELLS_FORKS_FROM:
        return "warning", f"{it}, which is too old to tell the plugin that a session is a fork. {fix}"
    return "ok", it


def _plugin_files() -> dict[str, str]:
    description = "Undo, recall, pinned rules and a brief that outlive compaction"
    manifest = {
        "name": "headway",
        "version": __version__,
        "description": description,
        "defaultEnabled": False,
    }
    server = {"command": sys.executable, "args": ["-P", "-c", ENTRY, "mcp"]}
    return {
        **{str(path.relative_to(TEXTS)): path.read_text(encoding="utf-8") for path in TEXTS.rglob("*.md")},
        **{
            f"commands/{name}.md": COMMAND.format(arguments=arguments, description=does)
            for name, (arguments, does) in ANSWERED_BY_THE_HOOK.items()
        },
        ".claude-plugin/plugin.json": to_text(manifest) + "\n",
        "hooks/hooks.json": to_text(_hooks()) + "\n",
        ".mcp.json": to_text({"mcpServers": {"headway": server}}) + "\n",
        SHIM: f'#!/bin/sh\nexec {_command()} "$@"\n',
    }


def _hooks() -> Json:
    def run(command: str) -> Json:
        return {"type": "command", "command": command, "timeout": HOOK_SECONDS}

    hooks: Json = {event: [{"hooks": [run(_command("hook"))]}] for event in EVENTS}
    hooks["PreToolUse"] = [
        {"matcher": each, "hooks": [run(_command("hook"))]} for each in (WRITING_TOOLS, OWN_TOOLS)
    ]
    numbers = range(2, brief_parts.MOST_PARTS + 1)
    parts = [run(brief_parts.if_due(each, _command("hook", "--part", str(each)))) for each in numbers]
    hooks["SessionStart"] = [{"hooks": [run(_command("hook", "--part", "1"))]}]
    hooks["SessionStart"].append({"matcher": "startup|clear|compact", "hooks": parts})
    return {"hooks": hooks}


def _command(*arguments: str) -> str:
    """By this interpreter's path, since Claude Code's PATH may not have Headway on it."""
    return f"{shlex.join([sys.executable, '-P', '-c', ENTRY])} {' '.join(arguments)}".strip()


def _is_ours(line: object) -> bool:
    command = str(line.get("command")) if isinstance(line, dict) else ""
    return ENTRY in command


def _read(path: Path) -> Json:
    try:
        return parse_object(path.read_bytes().strip() or b"{}")
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise HeadwayError(f"Cannot read {path}: {error}. Nothing was changed.") from error


def _write(path: Path, data: Json) -> None:
    real = Path(os.path.realpath(path))  # Settings are often a link into a repository of dotfiles.
    real.parent.mkdir(parents=True, exist_ok=True)
    replace_file(str(real), (to_text(data) + "\n").encode(), str(real.parent))


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HeadwayError(f"Cannot write {error.filename}: {error.strerror}.") from error
