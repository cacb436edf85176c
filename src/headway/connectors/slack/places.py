"""Telling DMs from channels. A group DM has an id like a channel's, and only some events say what it is."""

import asyncio
from contextlib import suppress

from headway.connectors.slack.api import Api
from headway.gateway.connector import PlatformError, Refused

LOOK_UP_SECONDS = 1.5  # Inside the time allowed to acknowledge.


class Places:
    def __init__(self, api: Api, listed: list[str]) -> None:
        self._api = api
        self._listed = listed
        self._is_group_dm: dict[str, bool] = {}

    def learn(self, channel: str, channel_type: str) -> None:
        self._is_group_dm[channel] = channel_type == "mpim"

    async def is_direct(self, channel: str) -> bool:
        """A group DM that the config lists is a channel like any other."""
        if channel.startswith("D") or channel in self._listed:
            return channel.startswith("D")
        if channel not in self._is_group_dm:
            with suppress(PlatformError, TimeoutError):
                self._is_group_dm[channel] = await asyncio.wait_for(self._look_up(channel), LOOK_UP_SECONDS)
        return self._is_group_dm.get(channel, False)

    async def _look_up(self, channel: str) -> bool:
        try:
            return bool(
                (await self._api.read("conversations.info", channel=channel))["channel"].get("is_mpim")
            )
        except Refused:  # The app may look up only group DMs.
            return False
