"""The settings with which an organisation can keep the plugin from loading."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from headway.context.locating import claude_home
from headway.plugin.installing import PLUGIN_ID
from headway.project.folder import parse_object
from headway.project.state.fields import dig
from headway.types import Json

POLICY = "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
OUR_SOURCE = {"source": "skills-dir"}


def obstacle() -> str | None:
    """A device's own profile can hold such settings too, and is not read here."""
    policy = Path(os.environ.get("CLAUDE_CODE_MANAGED_SETTINGS_PATH") or POLICY)
    files = [
        Path(claude_home(), "remote-settings.json"),
        policy / "managed-settings.json",
        *sorted(policy.glob("managed-settings.d/*.json")),
    ]
    for path in files:
        with suppress(OSError, ValueError):
            for change in _needed_changes(parse_object(path.read_bytes())):
                return f"The managed settings in {path} block it. Ask their administrator to {change}."
    return None


def _needed_changes(settings: Json) -> Iterator[str]:
    is_forced = dig(settings, "enabledPlugins", PLUGIN_ID)
    allowed, blocked = settings.get("strictKnownMarketplaces"), settings.get("blockedMarketplaces")
    if isinstance(allowed, list) and OUR_SOURCE not in allowed:
        yield 'add {"source": "skills-dir"} to `strictKnownMarketplaces`'
    if isinstance(blocked, list) and OUR_SOURCE in blocked:
        yield "take `skills-dir` out of `blockedMarketplaces`"
    if is_forced is False:
        yield f"take `{PLUGIN_ID}` out of `enabledPlugins`"
    if settings.get("disableAllHooks"):
        yield "remove `disableAllHooks`"
    if settings.get("allowManagedHooksOnly") and not is_forced:
        yield f"turn `{PLUGIN_ID}` on in `enabledPlugins`, since `allowManagedHooksOnly` is set"
