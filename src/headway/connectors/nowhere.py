"""The place of a run that posts nowhere. Its replies stay in the store, where the page shows them."""

from headway.config.settings import Agent
from headway.gateway.connector import Connector, Reception
from headway.replies.reply import Reply
from headway.store.records import Address


class Nowhere(Connector[None]):
    is_shared = False

    def __init__(self, platform: str, agents: list[Agent]) -> None:
        super().__init__(agents)
        self.platform = platform

    async def start(self, reception: Reception) -> None:
        pass

    async def stop(self) -> None:
        pass

    def render(self, reply: Reply, address: Address) -> list[None]:
        return [None]

    async def post(self, address: Address, piece: None, key: str) -> str:
        return key

    async def edit(self, address: Address, reference: str, piece: None, key: str) -> None:
        pass

    async def upload(self, address: Address, name: str, content: bytes, key: str) -> None:
        pass
