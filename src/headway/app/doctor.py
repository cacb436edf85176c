"""Checking everything that Headway depends on. Each finding says how to fix it."""

import shutil
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import closing
from pathlib import Path

from headway.app import agents, claude_checks, live_check, review
from headway.app.installation import Installation
from headway.config.loader import user_dotenv
from headway.connectors.chat import Finding
from headway.connectors.platforms import chat_connectors
from headway.errors import HeadwayError
from headway.memory.local import upkeep
from headway.memory.local.history import LocalHistory
from headway.plugin import managed
from headway.plugin.installing import PLUGIN_ID, Installer, check_claude
from headway.project import location
from headway.project.alerts import alerts
from headway.project.folder import Folder
from headway.project.git import git_status
from headway.replies.words import plural
from headway.sync.sent import unsent


async def examine(
    installation: Installation, is_live: bool = False, channel: str | None = None
) -> AsyncIterator[Finding]:
    """A live check posts in `channel`, or else in each bot's first."""
    config = installation.config
    installation.secrets.prepare_environment()
    yield Finding("ok", "Config", str(config.file or "none, so one agent runs in this folder"))
    for warning in review.warnings(config):
        yield Finding("warning", "Config", warning)
    for finding in (
        *claude_checks.examine(list(config.agents.values())),
        *examine_plugin(has_gateway=config.file is not None),
        *_history(),
        *_folders(installation),
        _store(installation),
        *_secrets(installation),
    ):
        yield finding
    if is_live:
        yield claude_checks.call_model(next(iter(config.agents.values())))
    try:
        connectors = chat_connectors(config, installation.secrets)
    except HeadwayError as error:
        yield Finding("problem", "Tokens", str(error))
        return
    if channel and not any(channel in each.channels for each in connectors):
        yield Finding("problem", "Config", f"It lists no channel {channel}.")
    for connector in connectors:
        try:
            async for finding in connector.check():
                yield finding
            if is_live and (chosen := [each for each in connector.channels if channel in (None, each)]):
                async for finding in live_check.exercise(connector, chosen[0]):
                    yield finding
            elif is_live and not channel:
                yield Finding(
                    "warning", connector.platform.title(), "No channel is listed, so nothing was posted."
                )
        except HeadwayError as error:
            yield Finding("problem", connector.platform.title(), str(error))
        finally:
            await connector.stop()


def examine_plugin(has_gateway: bool) -> Iterator[Finding]:
    """Whoever runs a gateway may have no use for plain Claude Code."""
    try:
        installer = Installer(Path(Folder.find(".", or_repository=True).root))
        is_on, where = installer.setting("enabledPlugins", PLUGIN_ID)
        if is_on:
            yield _enabled_plugin(installer, where)
        elif installer.is_installed:
            state = f"{where} turns it off" if where else "It is not turned on for this project"
            yield Finding("warning", "Plugin", f"{state}. Run: headway install")
        elif has_gateway:
            yield Finding("ok", "Plugin", "not installed; `headway install` adds it to plain Claude Code")
            return
        else:
            yield Finding(
                "warning", "Plugin", "It is not installed. For plain Claude Code, run: headway install"
            )
    except HeadwayError as error:
        yield Finding("problem", "Plugin", str(error))
    level, text = check_claude()
    yield Finding(level, "Your claude", text)


def _enabled_plugin(installer: Installer, where: Path | None) -> Finding:
    fix = f"Run: headway install{' --user' if where == Installer(None).settings else ''}"
    has_no_hooks, because_of = installer.setting("disableAllHooks")
    if not installer.is_installed:
        return Finding("problem", "Plugin", f"{where} turns it on, but {installer.plugin} is gone. {fix}")
    if obstacle := managed.obstacle():
        return Finding("problem", "Plugin", obstacle)
    if has_no_hooks:
        return Finding(
            "problem", "Plugin", f"It cannot work with hooks off. Remove `disableAllHooks` from {because_of}."
        )
    if installer.outdated() or installer.has_outdated_status_line():
        return Finding(
            "warning", "Plugin", f"It is out of date: another release or copy of Headway wrote it. {fix}"
        )
    return Finding("ok", "Plugin", f"installed, current, and enabled in {where}")


def _history() -> Iterator[Finding]:
    try:
        with closing(LocalHistory(Folder.find(".", or_repository=True).root)) as history:
            path, size, sessions, oldest, damage = upkeep.examine(history)
    except HeadwayError as error:
        yield Finding("problem", "History", str(error))
        return
    since = f" since {time.strftime('%Y-%m-%d', time.gmtime(oldest))}" if oldest else ""
    yield Finding("ok", "History", f"{path}, {size / 1e6:,.1f} MB, with {plural(sessions, 'session')}{since}")
    if count := unsent(Path(Folder.find(".", or_repository=True).root)):
        yield Finding("ok", "Sync", f"{plural(count, 'session')} not sent yet; `headway sync` sends them")
    elif count == 0:
        yield Finding("ok", "Sync", "every session that can be shared has been sent")
    if damage:
        yield Finding("warning", "History", damage)


def _folders(installation: Installation) -> Iterator[Finding]:
    if shutil.which("git") is None:
        yield Finding(
            "problem", "Git", "It is not installed. Install it, for branches, diffs and file checkpoints."
        )
        return
    for agent in installation.config.agents.values():
        try:
            agents.check([agent])
            if location.is_home_or_above(str(agent.folder)):
                problem = "is a home folder or above one, so no checkpoint holds its files"
                yield Finding("warning", "Git", f"{agent.folder} {problem}. Choose a project's folder.")
            elif git_status.inspect(agent.folder):
                yield Finding("ok", "Git", f"{agent.name} works in a repository, {agent.folder}")
            else:
                kept = Folder(agent.folder).store.path()
                yield Finding(
                    "ok", "Git", f"{agent.folder} is no repository, so its checkpoints go to {kept}"
                )
            for alert in alerts(Folder.find(agent.folder)):
                yield Finding("warning", agent.name, alert)
        except HeadwayError as error:
            yield Finding("problem", agent.name, str(error))


def _store(installation: Installation) -> Finding:
    if not installation.has_store:
        return Finding("ok", "Store", "none yet; the first start makes it")
    try:
        with closing(installation.open_store(verify=True)) as store:
            if not installation.database and installation.state.database.stat().st_mode & 0o077:
                return Finding("warning", "Store", f"Other users can read it. Run: chmod 600 {store}")
            return Finding("ok", "Store", str(store))
    except HeadwayError as error:
        return Finding("problem", "Store", str(error))


def _secrets(installation: Installation) -> Iterator[Finding]:
    config, scrub = installation.config, installation.secrets.scrub
    try:
        review.require_safe_tokens(config, installation.secrets)
        yield Finding("ok", "Secrets", "no .env file in an agent's working directory has a chat token")
    except HeadwayError as error:
        yield Finding("problem", "Secrets", str(error))
    files = filter(Path.is_file, [config.folder / ".env", user_dotenv(), *filter(None, [config.file])])
    holding = (path for path in files if scrub(text := path.read_text(errors="replace")) != text)
    if loose := [str(path) for path in holding if path.stat().st_mode & 0o077]:
        yield Finding(
            "warning", "Secrets", f"Other users can read the tokens. Run: chmod 600 {' '.join(loose)}"
        )
