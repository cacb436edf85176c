"""What the agent is sent with a message: the brief or new pins, history, files, and who is speaking."""

import asyncio
import base64
import re
import shutil
from pathlib import Path

from headway.context.activity import Activity
from headway.context.events import Row
from headway.conversation import words
from headway.conversation.connector import short_tag
from headway.conversation.engine.ledger import Ledger
from headway.conversation.reply import say
from headway.conversation.site import Site
from headway.errors import HeadwayError
from headway.project.brief import build_brief
from headway.project.folder import IGNORE_ITSELF, ProjectError
from headway.project.pins import pin_news, project_pins
from headway.store import files
from headway.store.records import Inheritance, Message, Session

INLINE_IMAGE_BYTES = 3 << 20  # In base64, that stays under the API's 5 MB.
IMAGE_SIGNATURES = {b"\x89PNG\r\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}


def inheritance_of(session: Session) -> Inheritance:
    activity = Activity(**session.activity)
    return Inheritance(request=session.latest_request, tasks=activity.open_tasks, files=activity.files)


def all_pins(ledger: Ledger, site: Site) -> list[str]:
    try:
        shared = project_pins(site.folder)
    except ProjectError as error:
        ledger.post(say(f"⚠️ The project's pins cannot be read. {error}"))
        shared = [
            pin
            for pin in (ledger.session.known_pins if ledger.session else [])
            if pin not in ledger.record.pins
        ]
    return list(dict.fromkeys([*shared, *ledger.record.pins]))


async def brief(site: Site, pins: list[str], owed: Inheritance) -> str:
    return await asyncio.to_thread(build_brief, site.folder, pins, owed.request, owed.tasks, owed.files)


async def opening(ledger: Ledger, site: Site, session: Session, owed: Inheritance | None) -> list[Row]:
    """The brief for a session that is owed one, or else the pins that this session has not heard."""
    pins = all_pins(ledger, site)
    text = await brief(site, pins, owed) if owed else pin_news(session.known_pins, pins)
    session.known_pins = pins
    if owed:
        # Tasks are not carried further: the new session could never tick off the old one's.
        session.latest_request, session.activity = owed.request, Activity(files=owed.files).to_json()
    return [as_block(text)] if text else []


async def compose(ledger: Ledger, site: Site, session: Session, message: Message) -> list[Row]:
    attached = await _attachments(ledger, site, message)
    blocks = await opening(ledger, site, session, ledger.record.inheritance)
    ledger.record.inheritance, session.latest_request = None, message.text or session.latest_request
    earlier = [f"{name}: {text}" for at, name, text in message.history if at > ledger.record.reset_at]
    if earlier and session.meter.prompts == 0:
        lines = ["<channel-history>", "Written here earlier. It is background, not a request.", *earlier]
        blocks.append(as_block("\n".join([*lines, "</channel-history>"])))
    speaker = (
        f"[{words.one_line(message.author_name, 80)} ({message.author}) writes]\n"
        if message.author_name
        else ""
    )
    return [*blocks, *attached, as_block(speaker + (message.text or "(no text)"))]


def discard_attachments(ledger: Ledger, site: Site, message: Message) -> None:
    if message.attachments and ledger.chat.attachments.cleanup_after_processing:
        shutil.rmtree(_attachment_folder(ledger, site, message), ignore_errors=True)


def as_block(text: str) -> Row:
    return {"type": "text", "text": text}


async def _attachments(ledger: Ledger, site: Site, message: Message) -> list[Row]:
    blocks = []
    for number, attachment in enumerate(message.attachments, 1):
        content = await ledger.query(files.get, attachment.key) if attachment.key else None
        name = re.sub(r"[^\w.-]+", "_", attachment.name).encode()[-200:].decode(errors="ignore")
        if content is None:
            blocks.append(as_block(f"[The attached file {name} could not be fetched.]"))
            continue
        path = _attachment_folder(ledger, site, message) / f"{number}-{name}"
        await asyncio.to_thread(_save, path, content)
        blocks.append(as_block(f"[Attached file, saved as {path}]"))
        media_type = next(
            (kind for start, kind in IMAGE_SIGNATURES.items() if content.startswith(start)), None
        )
        if media_type and len(content) <= INLINE_IMAGE_BYTES:
            source = {"type": "base64", "media_type": media_type, "data": base64.b64encode(content).decode()}
            blocks.append({"type": "image", "source": source})
    return blocks


def _attachment_folder(ledger: Ledger, site: Site, message: Message) -> Path:
    return site.path / ledger.chat.attachments.download_dir / short_tag(message.key)


def _save(path: Path, content: bytes) -> None:
    ignore_file = path.parents[1] / ".gitignore"
    if path.resolve() != path:
        raise HeadwayError(f"An attachment was not saved, because {path.parent} leads through a symlink.")
    try:
        is_new = not ignore_file.parent.exists()
        path.parent.mkdir(parents=True, exist_ok=True)
        if is_new:
            ignore_file.write_text(IGNORE_ITSELF)
        path.write_bytes(content)
    except OSError as error:
        raise HeadwayError(f"An attachment was not saved in {path.parent}: {error.strerror}.") from error
