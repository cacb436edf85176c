"""The doctor's checks of Claude Code. They run it with the settings and the folder that a turn has."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from headway.agent import container, login
from headway.config.settings import Agent
from headway.connectors.chat import Finding
from headway.replies import words

SECONDS = 60
FAULTS = (OSError, ValueError, subprocess.SubprocessError)


def examine(agents: list[Agent]) -> Iterator[Finding]:
    try:
        version = subprocess.run(
            [claude_program(), "--version"], capture_output=True, text=True, timeout=SECONDS, check=True
        )
        logins = [_login(agent) for agent in agents if agent.folder.is_dir()]
    except FAULTS as error:
        yield Finding("problem", "Claude Code", f"It does not run ({error}). Install Headway again.")
        return
    yield Finding("ok", "Claude Code", f"{version.stdout.strip()}, the SDK's copy, for chats and runs")
    yield from logins
    for agent in agents:
        if agent.permission_mode == "bypassPermissions" and os.getuid() == 0 and not agent.docker.enabled:
            fix = "Run Headway as another user, or choose another `permission_mode`."
            yield Finding("problem", agent.name, f"Claude Code refuses bypassPermissions as root. {fix}")
        if agent.docker.enabled and agent.folder.is_dir() and (problem := container.write_problem(agent)):
            yield Finding("warning", agent.name, problem)


def call_model(agent: Agent) -> Finding:
    """One call of a few tokens: no tools, no hooks, and no transcript."""
    model = agent.model_for(None)
    flags = ["--tools", "", "--strict-mcp-config", "--no-session-persistence", "--system-prompt", "Be brief."]
    flags += ["--output-format", "json", *(["--model", model] if model else []), "--print", "Say OK."]
    try:
        result = _run(agent, *flags)
    except FAULTS as error:
        return Finding("problem", "Model", f"The call for {agent.name} failed: {error}")
    if result.get("is_error"):
        return Finding("problem", "Model", f"The call for {agent.name} failed: {result.get('result')}")
    where = ", from outside its container" if agent.docker.enabled else ""
    return Finding(
        "ok",
        "Model",
        f"it answered {agent.name}{where}, for {words.dollars(result.get('total_cost_usd') or 0)}",
    )


def _login(agent: Agent) -> Finding:
    if agent.docker.enabled:
        if login.has_login({"env": {**os.environ, **agent.docker.env}}):
            return Finding("ok", "Login", f"{agent.name}'s container gets one (not tried against the API)")
        fix = "Set ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN."
        return Finding("problem", "Login", f"{agent.name}'s container cannot see this machine's login. {fix}")
    if (status := _run(agent, "auth", "status")).get("loggedIn"):
        return Finding(
            "ok", "Login", f"{agent.name} has {status.get('authMethod')} (found, not tried against the API)"
        )
    return Finding(
        "problem",
        "Login",
        f"{agent.name} has none. Set ANTHROPIC_API_KEY, or run: {claude_program()} auth login",
    )


def _run(agent: Agent, *arguments: str) -> dict[str, Any]:
    settings = {**login.borrowed_settings(agent, agent.folder), "disableAllHooks": True}
    given = agent.docker.env if agent.docker.enabled else {}
    own = {name: value for name, value in given.items() if login.LOGIN_VARIABLE.fullmatch(name)}
    with tempfile.TemporaryDirectory() as folder:
        sources = f"--setting-sources={','.join(agent.setting_sources)}"
        done = subprocess.run(
            [
                claude_program(),
                sources,
                "--settings",
                login.write_settings(settings, Path(folder)),
                *arguments,
            ],
            cwd=agent.folder,
            env={**os.environ, **own, "CLAUDE_CODE_MAX_RETRIES": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=SECONDS,
        )
    if not done.stdout.strip():
        raise ValueError(done.stderr.strip() or "Claude Code gave no answer")
    return dict(json.loads(done.stdout))


def claude_program() -> str:
    sdk = find_spec("claude_agent_sdk")
    bundled = Path(sdk.origin).with_name("_bundled") / "claude" if sdk and sdk.origin else None
    return str(bundled) if bundled and bundled.exists() else "claude"
