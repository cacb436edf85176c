"""The keys under `chat.slack`."""

from headway.config.chat import Channel, PlatformSettings
from headway.config.sections import Variable


class Slack(PlatformSettings):
    bot_token_env: Variable = "SLACK_BOT_TOKEN"
    app_token_env: Variable = "SLACK_APP_TOKEN"
    channels: list[Channel] = []

    @property
    def secret_variables(self) -> list[str]:
        return [self.bot_token_env, self.app_token_env]

    @property
    def listed_channels(self) -> list[Channel]:
        return self.channels


SETTINGS = Slack
