"""Fetching what a stored prompt still lacks: its author's name, its files, and the channel's history.

This comes after the acknowledgement, because a platform allows only three seconds for that.
"""

import logging
from fnmatch import fnmatch

from sqlalchemy import Connection

from headway.config.chat import Attachments
from headway.config.settings import Agent
from headway.conversation.commands.table import parse
from headway.conversation.connector import AnyConnector, PlatformError
from headway.conversation.gateway.routing import admits
from headway.conversation.reply import Line, mono, say_lines
from headway.conversation.tasks import logging_faults, retry_while_store_down
from headway.store import files, inbox, outbox
from headway.store.database import Store
from headway.store.records import Attachment, Message, Outgoing

log = logging.getLogger(__name__)

HISTORY_CHARACTERS = 2000


async def prepare(store: Store, connector: AnyConnector, agent: Agent, message: Message) -> None:
    """Whatever fails, the message goes on without it: the queue waits behind this."""
    bare = message.model_copy(deep=True)
    if connector.is_shared and not message.author_name:
        message.author_name = message.author
        with logging_faults("Looking up a name"):
            message.author_name = await connector.fetch_name(message.author)
    with logging_faults("Reading a channel's history"):
        message.history = await _history(connector, agent, message)
    rules = agent.on(connector.platform).attachments
    contents: dict[str, bytes] = {}
    problems: list[Line] = []
    for number, attachment in enumerate(message.attachments):
        try:
            if rules.enabled and number < rules.max_files_per_message:
                message.attachments[number] = attachment = await connector.describe(attachment)
            _check(attachment, number, rules)
            key = f"{message.key}/{number}"
            contents[key] = await connector.download(attachment, int(rules.max_file_size_mb * 2**20))
            attachment.key = key
        except Exception as error:
            if not isinstance(error, PlatformError):
                log.exception("Fetching a file failed")
            problems.append(["⚠️ ", mono(attachment.name), f" did not reach the agent: {error}."])

    def save(db: Connection) -> None:
        for key, content in contents.items():
            files.put(db, key, content)
        if problems:
            reply = say_lines(*problems).to_json()
            key = f"{message.key}/files"
            outbox.add(
                db, Outgoing(key=key, conversation=message.conversation, address=message.address, reply=reply)
            )
        inbox.prepared(db, message)

    try:
        await retry_while_store_down(lambda: store.run(save))
    except Exception:
        log.exception("What was fetched for a message could not be stored")
        await retry_while_store_down(lambda: store.run(inbox.prepared, bare))


def _check(attachment: Attachment, number: int, rules: Attachments) -> None:
    if not rules.enabled:
        raise PlatformError("attachments are turned off")
    if number >= rules.max_files_per_message:
        raise PlatformError(f"the limit is {rules.max_files_per_message} files a message")
    if (attachment.size or 0) > rules.max_file_size_mb * 2**20:
        raise PlatformError(f"the limit is {rules.max_file_size_mb:g} MiB a file")
    if not any(fnmatch(attachment.media_type.partition(";")[0], pattern) for pattern in rules.allowed_types):
        raise PlatformError(f"the allowed types are {', '.join(rules.allowed_types)}")


async def _history(connector: AnyConnector, agent: Agent, message: Message) -> list[tuple[float, str, str]]:
    if not (message.history_wanted and message.platform_id):
        return []
    try:
        earlier = await connector.history(message.address, message.platform_id, message.history_wanted)
    except PlatformError as error:
        log.warning("No history for %s: %s", message.conversation, error)
        return []
    return [
        (
            each.sent_at,
            each.author_name or await connector.fetch_name(each.author),
            each.text[:HISTORY_CHARACTERS],
        )
        for each in earlier
        if each.text and parse(each.text) is None and admits(agent, connector.platform, each.author)
    ]
