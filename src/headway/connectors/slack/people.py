"""People's names, and whether they are full members of the bot's own organisation."""

import asyncio
import logging
import time

from headway.connectors.slack.api import Api
from headway.gateway.connector import PlatformError, Refused
from headway.types import Json

log = logging.getLogger(__name__)

KEPT_SECONDS = 3600  # A member can be made a guest.
GUEST_FLAGS = ("is_restricted", "is_ultra_restricted", "is_stranger")


class People:
    """Its questions raise a PlatformError if Slack cannot be asked now, and has never been."""

    def __init__(self, api: Api) -> None:
        self.names: dict[str, str] = {}
        self.identity: Json = {}  # The bot's, from `auth.test`.
        self._api = api
        self._known: dict[str, tuple[Json, float]] = {}
        self._in_order: dict[str, asyncio.Lock] = {}  # So that a second message cannot pass the first.

    async def name_of(self, user: str) -> str:
        await self._describe(user)
        return self.names[user]

    async def is_outsider(self, user: str, user_team: str | None) -> bool:
        """In an Enterprise Grid, the members of the organisation's other workspaces are colleagues too."""
        if not (found := await self._describe(user)) or any(map(found.get, GUEST_FLAGS)):
            return True
        organisation = (found.get("enterprise_user") or {}).get("enterprise_id")
        if organisation and organisation == self.identity.get("enterprise_id"):
            return False
        return bool({user_team, found.get("team_id")} - {None, self.identity.get("team_id")})

    async def _describe(self, user: str) -> Json:
        async with self._in_order.setdefault(user, asyncio.Lock()):
            found, asked_at = self._known.get(user, ({}, 0))
            if asked_at > time.time() - KEPT_SECONDS:
                return found
            try:
                found = (await self._api.read("users.info", user=user))["user"]
            except Refused as error:
                log.warning("Slack does not say who %s is, so they count as a guest: %s", user, error)
                found = {}
            except PlatformError:
                if not asked_at:
                    raise
            names = (found.get("profile", {}).get("display_name"), found.get("real_name"), found.get("name"))
            self.names[user], self._known[user] = next(filter(None, names), user), (found, time.time())
            return found
