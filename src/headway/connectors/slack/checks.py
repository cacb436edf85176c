"""What `headway doctor` checks on Slack."""

from collections.abc import Iterator

from headway.connectors.chat import Finding
from headway.connectors.slack.api import Api
from headway.connectors.slack.manifest import AGENT_SCOPE, GROUP_DM_SCOPES, SCOPES
from headway.gateway.connector import PlatformError

HOW_TO_ADD = "Add them under OAuth & Permissions, and reinstall the app."
NO_AGENT = (
    "The app is not declared an agent, so threads have no stop button, and their status line depends on a "
    "method that Slack is retiring. Paste the output of `headway config manifest` into the app's "
    "App Manifest page, and reinstall the app. Slack then closes the app to guests."
)


def scopes(granted: set[str] | None, listens: bool) -> Iterator[Finding]:
    if granted is None:
        yield Finding("warning", "Slack", "Slack did not list the token's scopes, so they were not checked.")
        return
    if missing := sorted((set(SCOPES) if listens else {"chat:write"}) - granted):
        yield Finding("problem", "Slack", f"The bot lacks scopes: {', '.join(missing)}. {HOW_TO_ADD}")
    else:
        yield Finding("ok", "Slack", "the bot has every scope that it needs")
    if listens and (missing := sorted(set(GROUP_DM_SCOPES) - granted)):
        fix = f"{HOW_TO_ADD} Under Event Subscriptions, also add message.mpim."
        yield Finding(
            "warning", "Slack", f"Without the scopes {', '.join(missing)}, group DMs go unheard. {fix}"
        )
    if listens and AGENT_SCOPE not in granted:
        yield Finding("warning", "Slack", NO_AGENT)


async def membership(api: Api, channel: str, bot_name: str | None) -> Finding:
    try:
        await api.read("conversations.history", channel=channel, limit=1)
    except PlatformError as error:
        return Finding("problem", "Slack", f"{channel}: {error}. There, type: /invite @{bot_name}")
    return Finding("ok", "Slack", f"the bot is in {channel}")
