"""Slack's Web API, with each failure sorted by what may be done about it."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError, SlackRequestError
from slack_sdk.web.async_client import AsyncWebClient
from yarl import URL

from headway.conversation.connector import Refused, TryLater, Unclear

Json = dict[str, Any]

API_URL = "HEADWAY_SLACK_API_URL"
FILE_HOST = URL("https://files.slack.com")
TIMEOUT_SECONDS = 30
PAGE = 200
SERVER_FAULTS = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
ADVICE = {
    "not_in_channel": "invite the bot to the channel",
    "channel_not_found": "check the channel's id, and invite the bot to it",
    "missing_scope": "add the scope under OAuth & Permissions, and reinstall the app",
}


class Api:
    def __init__(self, token: str, session: aiohttp.ClientSession) -> None:
        self.session = session
        self.scopes: set[str] | None = None
        self._token = token
        self._base = os.environ.get(API_URL, "").strip().rstrip("/")
        # The default retry handler posts a second time after a lost response.
        self._client = AsyncWebClient(
            token,
            f"{self._base}/" if self._base else AsyncWebClient.BASE_URL,
            session=session,
            retry_handlers=[],
        )

    async def read(self, method: str, **arguments: Any) -> Json:
        given = {name: value for name, value in arguments.items() if value is not None}
        return await self._call(method, params=given)

    async def write(self, method: str, **arguments: Any) -> Json:
        given = {name: value for name, value in arguments.items() if value is not None}
        return await self._call(method, json=given)

    async def messages(self, channel: str, thread: str | None, **bounds: str) -> AsyncIterator[Json]:
        """A channel's newest first, or a thread's oldest first. Waits out rate limits."""
        method, cursor = f"conversations.{'replies' if thread else 'history'}", None
        while True:
            try:
                page = await self.read(
                    method,
                    channel=channel,
                    ts=thread,
                    cursor=cursor,
                    limit=PAGE,
                    include_all_metadata=True,
                    **bounds,
                )
            except TryLater as error:
                if error.seconds is None:
                    raise
                await asyncio.sleep(error.seconds)
                continue
            for message in page.get("messages", []):
                yield message
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return

    async def upload(self, channel: str, thread: str | None, name: str, content: bytes) -> None:
        with _sorted():
            await self._client.files_upload_v2(
                channel=channel, thread_ts=thread, filename=name, content=content
            )

    async def download(self, address: str, limit: int) -> bytes:
        """The token goes to Slack's own file host and nowhere else, redirects included."""
        url, own = URL(address), URL(self._base) if self._base else FILE_HOST
        if (url.scheme, url.host, url.port) != (own.scheme, own.host, own.port):
            raise Refused("it is not on Slack's own file host")
        headers = {"Authorization": f"Bearer {self._token}"}
        with _sorted():
            async with self.session.get(url, headers=headers, allow_redirects=False) as response:
                if response.status != 200:
                    raise Refused(f"Slack answered {response.status}; the app needs the files:read scope")
                content = bytearray()
                async for chunk in response.content.iter_any():
                    content += chunk
                    if len(content) > limit:
                        raise Refused(f"the limit is {limit / 2**20:g} MiB a file")
        return bytes(content)

    async def _call(self, method: str, **request: Any) -> Json:
        with _sorted():
            response = await self._client.api_call(method, **request)
        if granted := response.headers.get("x-oauth-scopes"):
            self.scopes = {scope.strip() for scope in granted.split(",")}
        assert isinstance(response.data, dict)
        return response.data


def new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS), trust_env=True)


@contextmanager
def _sorted() -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        response = error.response
        status = getattr(response, "status_code", 500)
        data = getattr(response, "data", None)
        code = data.get("error") if isinstance(data, dict) else None
        if status == 429 or code == "ratelimited":
            raise TryLater("Slack's rate limit", float(response.headers.get("Retry-After", 1))) from None
        if status >= 500 or code is None or code in SERVER_FAULTS:
            raise Unclear(f"Slack answered {code or status}") from None
        assert isinstance(data, dict)
        details = "; ".join(filter(None, [data.get("needed"), ADVICE.get(code)]))
        raise Refused(f"{code} ({details})" if details else code) from None
    except aiohttp.ClientConnectorError as error:
        raise TryLater(f"Slack cannot be reached: {error}") from None
    except (aiohttp.ClientError, SlackRequestError, OSError) as error:
        raise Unclear(f"Slack's answer was lost ({type(error).__name__})") from None
