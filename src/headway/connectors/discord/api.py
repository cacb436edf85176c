"""Where Discord is, what the bot needs there, and each failure classified by what may be done about it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import aiohttp
import discord
from discord.gateway import DiscordWebSocket
from yarl import URL

from headway.gateway.connector import Refused, TryLater, Unclear

API_URL = "HEADWAY_DISCORD_API_URL"
GATEWAY_URL = "HEADWAY_DISCORD_GATEWAY_URL"
PERMISSIONS = {
    "view_channel": "View Channel",
    "send_messages": "Send Messages",
    "send_messages_in_threads": "Send Messages in Threads",
    "create_public_threads": "Create Public Threads",
    "embed_links": "Embed Links",
    "attach_files": "Attach Files",
    "add_reactions": "Add Reactions",
    "read_message_history": "Read Message History",
}
WHERE_TO_GRANT = "Edit Channel → Permissions"
NO_INTENT = (
    "Discord refused the Message Content intent. Turn it on in the Developer Portal, "
    "under your application → Bot → Privileged Gateway Intents."
)


def use_configured_addresses() -> None:
    """Both settings are process-wide and private to discord.py, which is why its version is pinned."""
    if api := os.environ.get(API_URL):
        discord.http.Route.BASE = api.rstrip("/")
    if gateway := os.environ.get(GATEWAY_URL):
        DiscordWebSocket.DEFAULT_GATEWAY = URL(gateway)


@contextmanager
def classified_failures() -> Iterator[None]:
    try:
        yield
    except discord.Forbidden as error:
        needed = ", ".join(PERMISSIONS.values())
        raise Refused(f"{error.text}. Under {WHERE_TO_GRANT}, the bot needs: {needed}") from None
    except discord.HTTPException as error:
        if error.status == 429:
            raise TryLater("Discord's rate limit") from None
        if error.status >= 500:
            raise Unclear(f"Discord answered {error.status}") from None
        raise Refused(error.text or f"Discord answered {error.status}") from None
    except aiohttp.ClientConnectorError as error:
        raise TryLater(f"Discord cannot be reached: {error}") from None
    except (aiohttp.ClientError, OSError) as error:
        raise Unclear(f"Discord's answer was lost ({type(error).__name__})") from None
