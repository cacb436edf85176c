"""Slack's Web API, with each failure classified by what may be done about it."""

import asyncio
import os
import warnings
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError, SlackRequestError
from slack_sdk.web.async_client import AsyncWebClient
from yarl import URL

from headway.gateway.connector import Refused, TryLater, Unclear
from headway.types import Json

API_URL = "HEADWAY_SLACK_API_URL"
MAX_REDIRECTS = 5
PUBLIC_FILE_DOMAINS = ("slack-edge.com", "slack-files.com")  # Slack's own, which need no token.
TIMEOUT_SECONDS = 30
PAGE = 200
SERVER_FAULTS = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
ADVICE = {
    "not_in_channel": "invite the bot to the channel",
    "channel_not_found": "check the channel's id, and invite the bot to it",
    "missing_scope": "add the scope under OAuth & Permissions, and reinstall the app",
}

warnings.filterwarnings("ignore", message="assistant.threads.setStatus")  # It is only our fallback.


class ApiRefused(Refused):
    def __init__(self, code: str, details: str) -> None:
        super().__init__(f"{code} ({details})" if details else code)
        self.code = code


class Api:
    def __init__(self, token: str, session: aiohttp.ClientSession) -> None:
        self.session = session
        self.scopes: set[str] | None = None
        self._token = token
        base = os.environ.get(API_URL, "").strip().rstrip("/")
        self._base = URL(f"{base}/" if base else AsyncWebClient.BASE_URL)
        # The default retry handler posts a second time after a lost response.
        self._client = AsyncWebClient(token, str(self._base), session=session, retry_handlers=[])
        self._client.proxy = None  # It would take HTTPS_PROXY and ignore NO_PROXY. The session reads both.

    async def read(self, method: str, **arguments: Any) -> Json:
        given = {name: value for name, value in arguments.items() if value is not None}
        return await self._call(method, params=given)

    async def write(self, method: str, **arguments: Any) -> Json:
        given = {name: value for name, value in arguments.items() if value is not None}
        return await self._call(method, json=given)

    async def messages(self, channel: str, thread: str | None, **bounds: str) -> AsyncGenerator[Json, None]:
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
        with _classified_failures():
            await self._client.files_upload_v2(
                channel=channel, thread_ts=thread, filename=name, content=content
            )

    async def download(self, address: str, limit: int) -> bytes:
        """Redirects are followed here, so that the token goes to Slack's own files and nowhere else."""
        url = URL(address)
        for hops in range(MAX_REDIRECTS):
            is_private = is_under(url, self._base) and url.path.startswith("/files-")
            if hops and is_under(url, self._base) and not is_private:
                raise Refused("Slack asked for a sign-in; the app needs the files:read scope")
            if not (
                is_private
                or (hops and any(is_under(url, URL(f"https://{each}")) for each in PUBLIC_FILE_DOMAINS))
            ):
                raise Refused("it is not on Slack's own file host")
            headers = {"Authorization": f"Bearer {self._token}"} if is_private else {}
            with _classified_failures():
                async with self.session.get(url, headers=headers, allow_redirects=False) as response:
                    if "Location" not in response.headers:
                        return await _content(response, limit)
                    url = url.join(URL(response.headers["Location"]))
        raise Refused("Slack redirected too often")

    async def respond(self, address: str, body: Json) -> None:
        """Answer through a `response_url`, which needs no token."""
        if not is_under(URL(address), self._base):
            raise Refused("the response_url is not Slack's")
        with _classified_failures():
            async with self.session.post(address, json=body, allow_redirects=False) as response:
                if response.status != 200:  # It cannot be read back, so a second try might double it.
                    raise Refused(f"Slack answered {response.status} at the response_url; invite the bot")

    async def _call(self, method: str, **request: Any) -> Json:
        with _classified_failures():
            response = await self._client.api_call(method, **request)
        if granted := response.headers.get("x-oauth-scopes"):
            self.scopes = {scope.strip() for scope in granted.split(",")}
        assert isinstance(response.data, dict)
        return response.data


def is_under(url: URL, site: URL) -> bool:
    """On the site's host, or on one of its subdomains."""
    return (url.scheme, url.port) == (site.scheme, site.port) and f".{url.host}".endswith(f".{site.host}")


async def _content(response: aiohttp.ClientResponse, limit: int) -> bytes:
    if response.status != 200:
        raise Refused(f"Slack answered {response.status}; the app needs the files:read scope")
    content = bytearray()
    async for chunk in response.content.iter_any():
        content += chunk
        if len(content) > limit:
            raise Refused(f"the limit is {limit / 2**20:g} MiB a file")
    return bytes(content)


def new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS), trust_env=True)


@contextmanager
def _classified_failures() -> Iterator[None]:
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
        raise ApiRefused(code, details) from None
    except aiohttp.ClientConnectorError as error:
        raise TryLater(f"Slack cannot be reached: {error}") from None
    except (aiohttp.ClientError, SlackRequestError, OSError) as error:
        raise Unclear(f"Slack's answer was lost ({type(error).__name__})") from None
