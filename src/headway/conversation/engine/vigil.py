"""What follows from the meter: warnings, the footer, checkpoints and the project's session files."""

import logging
import time

from headway.context.reading import Level, read
from headway.conversation import notices, words
from headway.conversation.engine.ledger import Ledger
from headway.conversation.reply import say
from headway.conversation.site import Site
from headway.conversation.tasks import Tasks
from headway.project import triggers
from headway.project.checkpoints import Checkpoint
from headway.project.folder import ProjectError
from headway.project.project import STATUS_CHECKPOINT_SECONDS
from headway.project.recovery import record_session
from headway.store.records import Session

log = logging.getLogger(__name__)

SMALL_CONTEXT = 45_000  # No threshold is this low in a window of 100,000 or more.


class Vigil:
    def __init__(self, ledger: Ledger, site: Site, tasks: Tasks) -> None:
        self._ledger = ledger
        self._site = site
        self._tasks = tasks
        self._problem: str | None = None
        self._status_at = -float("inf")

    def review(self) -> None:
        """Act on each threshold once for each crossing. Falling back below one arms it again."""
        session, reading = self._ledger.session, self._ledger.reading
        if session is None or reading is None:
            return
        if reading.level is not Level.OK and reading.level.starts_at > session.warned.starts_at:
            self._ledger.post(notices.warning(reading))
        if reading.is_low and not session.is_low:
            self.record(session)
            self.checkpoint_later(triggers.LOW_CONTEXT)
        session.warned, session.is_low = reading.level, reading.is_low

    def is_far_from_any_limit(self) -> bool:
        """Whether an answer can go out before the window is known: it would show nothing of it."""
        reading = self._ledger.reading
        return self._ledger.record.footer != "always" and (reading is None or reading.tokens < SMALL_CONTEXT)

    def footer(self) -> str | None:
        reading, wanted = self._ledger.reading, self._ledger.record.footer
        is_due = reading and (wanted == "always" or (wanted == "low" and reading.is_low))
        return words.gauge_line(reading) if reading and is_due else None

    def record(self, session: Session, action: str | None = None, active: bool = True) -> None:
        folder, key, meter = self._site.folder, session.id, session.meter
        self._site.write_later(
            lambda _: record_session(
                folder, key, read(meter), started_at=meter.started_at, action=action, active=active
            )
        )

    def status_was_asked(self) -> None:
        """The project has the same limit. Knowing it here spares most statuses a look at the disk."""
        if time.monotonic() - self._status_at >= STATUS_CHECKPOINT_SECONDS:
            self._status_at = time.monotonic()
            self.checkpoint_later(triggers.USER_STATUS)

    def checkpoint_later(self, label: str) -> None:
        self._tasks.start(self.checkpoint(label))

    async def checkpoint(self, label: str) -> Checkpoint | None:
        """A failure is told once, and stops nothing."""
        try:
            checkpoint = await self._site.write(lambda project: project.auto_checkpoint(label))
        except ProjectError as error:
            log.warning("No %s checkpoint: %s", label, error)
            if str(error) != self._problem and label != triggers.USER_STATUS:
                self._problem = str(error)
                self._ledger.post(say(f"⚠️ The {label} checkpoint was not saved. {error}"))
            return None
        self._problem = None
        return checkpoint
