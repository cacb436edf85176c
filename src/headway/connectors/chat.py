"""What a chat platform's connector has beyond any other: settings, a token, and checks."""

from abc import abstractmethod
from collections.abc import AsyncIterator
from typing import Generic, Literal, NamedTuple, TypeVar, cast

from headway.config.chat import PlatformSettings
from headway.config.secrets import Secrets
from headway.config.settings import Agent
from headway.gateway.connector import Connector, PieceT
from headway.store.records import Address

SettingsT = TypeVar("SettingsT", bound=PlatformSettings)


class Finding(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    subject: str
    text: str


class ChatConnector(Connector[PieceT], Generic[PieceT, SettingsT]):
    def __init__(self, agents: list[Agent], settings: list[SettingsT], secrets: Secrets) -> None:
        """`settings` has each agent's section. With no agents it only posts, and has one section."""
        super().__init__(agents)
        self.settings = settings
        self.channels = list(dict.fromkeys(each.id for chat in settings for each in chat.listed_channels))
        self._token = secrets.require(settings[0].bot_token_env)

    def reconfigure(self, agents: list[Agent]) -> None:
        super().reconfigure(agents)
        if agents:  # In place, because the connector's parts hold these lists too.
            self.settings[:] = [cast(SettingsT, each.platforms[self.platform]) for each in agents]
            self.channels[:] = dict.fromkeys(
                each.id for chat in self.settings for each in chat.listed_channels
            )

    @abstractmethod
    def check(self) -> AsyncIterator[Finding]:
        """For `headway doctor`, in place of `start`. It must take no events from a running gateway."""

    @abstractmethod
    async def delete_upload(self, address: Address, name: str, since: float) -> None:
        """For `headway doctor --live`, which cleans up after itself."""
