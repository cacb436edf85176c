"""Fetching what a stored prompt still lacks: its author's name, its files, and earlier messages.

This comes after the acknowledgement, because a platform allows only three seconds for that.
"""

import logging
from fnmatch import fnmatch

from sqlalchemy import Connection

from headway.config.chat import Attachments
from headway.config.settings import Agent
from headway.gateway import quoting
from headway.gateway.connector import AnyConnector, PlatformError
from headway.replies.reply import Line, mono, say_lines
from headway.store import files, inbox, outbox
from headway.store.database import Store
from headway.store.records import Attachment, InboxMessage, Outgoing, Quoted
from headway.tasks import logging_faults, retry_while_store_down

log = logging.getLogger(__name__)


async def prepare(store: Store, connector: AnyConnector, agent: Agent, message: InboxMessage) -> None:
    """Whatever fails, the message goes on without it: the queue waits behind this."""
    bare = message.model_copy(deep=True)
    if connector.is_shared and not message.author_name:
        message.author_name = message.author
        with logging_faults("Looking up a name"):
            message.author_name = await connector.fetch_name(message.author)
    if message.look_back:
        fetched = await quoting.fetch(store, connector, agent, message.address, message.look_back)
        own = message.quoted.quotes
        known = {each.platform_id for each in own if each.platform_id}
        message.quoted = fetched.changed(
            quotes=[*(each for each in fetched.quotes if each.platform_id not in known), *own]
        )
    quotes = await quoting.with_newest_replies(
        store, connector, agent, message.address, message.quoted.quotes
    )
    message.quoted = await quoting.without_forgotten(
        store, message.address, message.quoted.changed(quotes=quotes)
    )
    rules = agent.on(connector.platform).attachments
    contents = await _download(connector, rules, message.attachments, message.key)
    contents |= await _download_quoted(connector, rules, message.quoted, message.key)
    problems: list[Line] = [
        ["⚠️ ", mono(each.name), f" did not reach the agent: {each.problem}."]
        for each in message.attachments
        if each.problem
    ]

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


async def answer_look_back(store: Store, connector: AnyConnector, agent: Agent, request: Outgoing) -> None:
    """The agent may be on a worker, which has no connection. So the answer is a file under the same key."""
    assert request.look_back
    quoted = await quoting.fetch(store, connector, agent, request.address, request.look_back)
    quoted = await quoting.without_forgotten(store, request.address, quoted)
    contents = await _download_quoted(
        connector, agent.on(connector.platform).attachments, quoted, request.key
    )

    def save(db: Connection) -> None:
        for key, content in (contents | {request.key: quoted.model_dump_json().encode()}).items():
            files.put(db, key, content)

    await retry_while_store_down(lambda: store.run(save))


async def _download_quoted(
    connector: AnyConnector, rules: Attachments, quoted: Quoted, key: str
) -> dict[str, bytes]:
    """The quotes share one message's limit on files. Earlier messages come last, the newest of them first."""
    by_need = sorted(quoted.quotes, key=lambda each: (each.relation == "earlier", -each.at))
    return await _download(
        connector, rules, [file for each in by_need for file in each.attachments], f"{key}/quoted"
    )


async def _download(
    connector: AnyConnector, rules: Attachments, attachments: list[Attachment], key: str
) -> dict[str, bytes]:
    """Each attachment is given the key of its content, or its problem."""
    contents = {}
    for number, attachment in enumerate(attachments):
        try:
            _check_count(number, rules)
            described = await connector.describe(attachment)
            attachment.name, attachment.media_type = described.name, described.media_type
            _check(described, rules)
            contents[f"{key}/{number}"] = await connector.download(
                described, int(rules.max_file_size_mb * 2**20)
            )
            attachment.key = f"{key}/{number}"
        except Exception as error:
            if not isinstance(error, PlatformError):
                log.exception("Fetching a file failed")
            attachment.problem = str(error) or type(error).__name__
    return contents


def _check_count(number: int, rules: Attachments) -> None:
    if not rules.enabled:
        raise PlatformError("attachments are turned off")
    if number >= rules.max_files_per_message:
        raise PlatformError(f"the limit is {rules.max_files_per_message} files a message")


def _check(attachment: Attachment, rules: Attachments) -> None:
    if (attachment.size or 0) > rules.max_file_size_mb * 2**20:
        raise PlatformError(f"the limit is {rules.max_file_size_mb:g} MiB a file")
    if not any(fnmatch(attachment.media_type.partition(";")[0], pattern) for pattern in rules.allowed_types):
        raise PlatformError(f"the allowed types are {', '.join(rules.allowed_types)}")
