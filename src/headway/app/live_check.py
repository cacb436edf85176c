"""`headway doctor --live` in a channel: all that a turn does there, and then cleaning up."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable

from headway.connectors.chat import Finding
from headway.connectors.platforms import AnyChatConnector
from headway.gateway.connector import PlatformError, Unclear
from headway.replies.reply import Reply
from headway.store.records import Address

SAMPLE = (
    "# Headway\n\nThis is a check, and it deletes itself.\n\n| Step | State |\n|---|---|\n| Edit | Done |"
)
UPLOAD_WAITS = (0, 0.5, 1, 2, 4)  # A file shows in the channel some time after its upload.


async def exercise(connector: AnyChatConnector, channel: str) -> AsyncIterator[Finding]:
    address = Address(agent=connector.agents[0].name, platform=connector.platform, channel=channel)
    key, since, reference = uuid.uuid4().hex, time.time(), ""
    name = f"headway-check-{key[:8]}.txt"

    async def step(title: str, action: Callable[[], Awaitable[None]]) -> Finding:
        try:
            await action()
        except PlatformError as error:
            return Finding("problem", connector.platform.title(), f"In {channel}, {title} failed: {error}")
        return Finding("ok", connector.platform.title(), f"in {channel}, {title} works")

    async def post() -> None:
        nonlocal reference
        [piece] = connector.render(Reply(markdown="Headway is checking this channel."), address)
        reference = await connector.post(address, piece, key)

    async def edit() -> None:
        await connector.edit(address, reference, connector.render(Reply(markdown=SAMPLE), address)[0], key)

    async def delete_upload() -> None:
        for wait in UPLOAD_WAITS:
            await asyncio.sleep(wait)
            if await connector.was_uploaded(address, name, since - 60):  # Clocks differ.
                return await connector.delete_upload(address, name, since - 60)
        raise Unclear(f"{name} did not appear. If it does, delete it by hand")

    yield await step("posting", post)
    if not reference:
        return
    yield await step("editing", edit)
    yield await step("reacting", lambda: connector.react(address, reference, "👀"))
    yield (
        uploaded := await step(
            "uploading", lambda: connector.upload(address, name, b"A check.\n", f"{key}/file")
        )
    )
    if uploaded.level == "ok":
        yield await step("deleting the file", delete_upload)
    yield await step("deleting the post", lambda: connector.delete(address, reference))
