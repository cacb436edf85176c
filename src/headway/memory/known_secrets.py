"""The secrets that are known by their value, for a history that no gateway writes."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from headway.config.finding import find_config
from headway.config.secret_values import hiding, secret_values
from headway.history.intake import Scrub


def known_secrets(folder: Path) -> Scrub:
    """Those of the variables, and of the config if there is one. They are gathered when first needed."""

    @cache
    def gathered() -> Scrub:
        if file := find_config(folder):
            from headway.config.loader import load_config
            from headway.config.problems import ConfigError
            from headway.config.secrets import Secrets

            with suppress(ConfigError):
                return Secrets(load_config(file)).scrub
        return hiding(secret_values(os.environ))

    return lambda text: gathered()(text)
