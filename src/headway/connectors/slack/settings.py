"""The keys under `chat.slack`."""

from typing import Annotated

from pydantic import StringConstraints

from headway.config.chat import Channel, PlatformSettings
from headway.config.sections import Variable
from headway.connectors.slack.manifest import SLASH_COMMAND


class Slack(PlatformSettings):
    bot_token_env: Variable = "SLACK_BOT_TOKEN"
    app_token_env: Variable = "SLACK_APP_TOKEN"
    slash_command: Annotated[str, StringConstraints(pattern=r"^/[a-z0-9_-]{1,31}$")] = SLASH_COMMAND
    channels: list[Channel] = []

    @property
    def secret_variables(self) -> list[str]:
        return [self.bot_token_env, self.app_token_env]

    @property
    def listed_channels(self) -> list[Channel]:
        return self.channels


SETTINGS = Slack
