"""Which variables hold a secret, by their names. This imports nothing slow, since hooks use it."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from urllib.parse import unquote

from headway.redaction import HIDDEN

# It is strict, because hiding the value of GIT_AUTHOR_NAME would damage replies and the history.
HOLDS_SECRET = re.compile(
    r"(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|APIKEY|AUTHORIZATION|CREDENTIALS?|KEY_BASE|WEBHOOK(_URL)?"
    r"|(?<![A-Z])(KEY|PASS|PAT|AUTH|DSN))([_-]?\d+)?$|(?<![A-Z])SECRET_|_PWD$|BEARER_TOKEN",
    re.IGNORECASE,
)
URL_PASSWORD = re.compile(r"[\w+]+://([^:/@]*):(.*)@")
ORDINARY_WORDS = ("password", "secret", "example", "enabled", "disabled", "required", "optional")
SHORTEST = 6  # Hiding a shorter value would mangle ordinary words.


def secret_values(variables: Mapping[str, str]) -> Iterator[str]:
    """Placeholders, as in POSTGRES_PASSWORD=postgres, are left out, and so are the paths of key files."""
    for name, value in variables.items():
        if (login := URL_PASSWORD.match(value)) and login[2] not in (login[1], *ORDINARY_WORDS):
            yield from (login[2], unquote(login[2]))
        is_placeholder = value.lower() in name.lower() or value.lower() in ORDINARY_WORDS
        if HOLDS_SECRET.search(name) and not (is_placeholder or os.path.exists(os.path.expanduser(value))):
            yield re.sub(r"^(Bearer|Basic) ", "", value.strip())


def hiding(secrets: Iterable[str]) -> Callable[[str], str]:
    """The longest goes first, since one may contain another."""
    values = sorted({each for each in secrets if len(each) >= SHORTEST}, key=len, reverse=True)

    def scrub(text: str) -> str:
        for value in values:
            text = text.replace(value, HIDDEN)
        return text

    return scrub
