"""The parts of one live conversation, which its turns and its commands work with."""

from collections.abc import Callable

from headway.conversation.engine.approvals import Approvals
from headway.conversation.engine.ledger import Ledger
from headway.conversation.engine.runner import Runner
from headway.conversation.engine.services import Services
from headway.conversation.engine.vigil import Vigil
from headway.conversation.tasks import Tasks


class Parts:
    def __init__(self, services: Services, ledger: Ledger, on_change: Callable[[], None]) -> None:
        self.services = services
        self.ledger = ledger
        self.site = services.sites[ledger.agent.folder]
        self.errands = Tasks(on_change)  # Checkpoints and the like, which no reply waits for.
        self.vigil = Vigil(ledger, self.site, self.errands)
        self.approvals = Approvals(ledger)
        self.runner = Runner(services, ledger, self.vigil, self.approvals, on_change)
