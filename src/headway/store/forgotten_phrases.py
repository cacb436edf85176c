"""Knowing forgotten text again in a chat's messages, which Headway cannot erase, so that none is quoted.

A plain checksum would give a short text away, such as a six-digit code. So it is signed with a key that is
in neither the store nor its backups.
"""

import hmac
import os
import time
from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

from headway.history import terms
from headway.locks import locked
from headway.project.location import data_home

KEY_FILE, KEY_BYTES = "forgetting.key", 32


class KnownPhrase(NamedTuple):
    size: int
    signature: str
    at: float
    key_id: str


def known(folded: str) -> KnownPhrase:
    content = folded.encode(errors="replace")
    return keyed(len(content), crc32(content), time.time())


def keyed(size: int, checksum: int, at: float) -> KnownPhrase:
    key = _key()
    return KnownPhrase(size, _signed(key, checksum), at, _signed(key, -1))


def is_any_in(phrases: Iterable[KnownPhrase], text: str, written_at: float) -> bool:
    """A phrase that another machine's key signed cannot be looked for, so any older text may hold it."""
    if not (later := [each for each in phrases if written_at <= each.at]):
        return False
    key, folded = _key(), terms.folded(text).encode(errors="replace")
    starts = [at for at in range(len(folded)) if not (at and folded[at - 1 : at + 1].isalnum())]
    return any(
        each.key_id != _signed(key, -1)
        or any(_signed(key, crc32(folded[at : at + each.size])) == each.signature for at in starts)
        for each in later
    )


def _signed(key: bytes, number: int) -> str:
    return hmac.digest(key, str(number).encode(), "sha256").hex()[:16]


def _key() -> bytes:
    os.makedirs(data_home(), mode=0o700, exist_ok=True)
    with locked(os.path.join(data_home(), KEY_FILE)) as file:
        if len(key := os.read(file, KEY_BYTES)) < KEY_BYTES:
            os.fchmod(file, 0o600)
            os.pwrite(file, key := os.urandom(KEY_BYTES), 0)
    return key
