"""One use of a command."""

import secrets
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from headway.conversation.engine.ledger import Ledger
from headway.conversation.engine.parts import Parts
from headway.conversation.reply import Button
from headway.store.records import Confirmation, Message

if TYPE_CHECKING:
    from headway.conversation.engine.conversation import Conversation

CONFIRM_SECONDS = 600


@dataclass
class Call:
    conversation: "Conversation"
    message: Message
    argument: str = ""

    @property
    def parts(self) -> Parts:
        return self.conversation.parts

    @property
    def ledger(self) -> Ledger:
        return self.parts.ledger

    def ask_to_confirm(self, label: str, command: str) -> Button:
        """`!confirm`, or this button, then runs `command`: once, soon, and for the same person."""
        token, expires_at = secrets.token_hex(4), time.time() + CONFIRM_SECONDS
        self.ledger.record.confirmation = Confirmation(
            token=token, command=command, author=self.message.author, expires_at=expires_at
        )
        return Button(label=label, command=f"!confirm {token}", danger=True)
