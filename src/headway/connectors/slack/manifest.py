"""The Slack app that Headway needs, as a manifest to paste at api.slack.com/apps."""

from typing import Any

SCOPES = (
    "app_mentions:read",
    "channels:history",
    "chat:write",
    "commands",
    "files:read",
    "files:write",
    "groups:history",
    "im:history",
    "reactions:write",
    "users:read",
)


def manifest(name: str) -> dict[str, Any]:
    command = {"command": "/headway", "description": "Run a Headway command", "usage_hint": "status | help"}
    return {
        "display_information": {"name": name[:35], "description": "A Claude Code agent, run by Headway"},
        "features": {
            "bot_user": {"display_name": name, "always_online": False},
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
            "slash_commands": [command],
        },
        "oauth_config": {"scopes": {"bot": list(SCOPES)}},
        "settings": {
            "socket_mode_enabled": True,
            "interactivity": {"is_enabled": True},
            "event_subscriptions": {
                "bot_events": ["app_mention", "message.channels", "message.groups", "message.im"]
            },
        },
    }
