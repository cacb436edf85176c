"""Who is heard, by which agent, and in which conversation. No I/O."""

from dataclasses import dataclass, replace

from headway.config.chat import Mode, Scope
from headway.config.settings import Agent
from headway.conversation import words
from headway.conversation.commands.table import parse
from headway.conversation.connector import LOCAL_PLATFORMS, Incoming, short_tag
from headway.store.records import Address, conversation_id


@dataclass(frozen=True)
class Venue:
    """The settings that hold where a message was written."""

    mode: Mode = "auto"
    scope: Scope = "channel"
    context_messages: int = 0
    title: str | None = None


@dataclass(frozen=True)
class Route:
    agent: Agent
    conversation: str
    address: Address
    text: str
    venue: Venue
    lacks_thread: bool = False  # A command in the open channel, where only threads have sessions.
    is_called: bool = True  # If not, it is heard only in a thread that the agent is in, or as an answer.


def route(platform: str, agents: list[Agent], incoming: Incoming) -> Route | None:
    # JSON can carry half of a surrogate pair, which nothing downstream can encode.
    incoming = replace(incoming, text=incoming.text.encode(errors="replace").decode())
    venues = [(agent, venue) for agent in agents if (venue := _venue(agent, platform, incoming))]
    if not venues:
        return None
    agent, venue, text = _choose(venues, incoming)
    if agent is None or not admits(agent, platform, incoming.author) or not (text or incoming.attachments):
        return None
    command = parse(text)
    is_called = venue.mode == "auto" or incoming.mentions_bot or command is not None
    if not is_called and (incoming.is_for_someone_else or (venue.scope, incoming.thread) == ("thread", None)):
        return None
    thread = incoming.thread
    if venue.scope == "thread" and thread is None and command is None:
        thread = incoming.id  # The answer opens a thread under the message.
    address = Address(
        agent=agent.name,
        platform=platform,
        channel=incoming.channel,
        thread=thread,
        reply_token=incoming.reply_token,
        private=incoming.private,
    )
    key = conversation_id(agent.name, platform, incoming.channel, thread if venue.scope == "thread" else None)
    return Route(agent, key, address, text, venue, venue.scope == "thread" and thread is None, is_called)


def admits(agent: Agent, platform: str, user: str) -> bool:
    return platform in LOCAL_PLATFORMS or agent.admits(platform, user)


def _choose(venues: list[tuple[Agent, Venue]], incoming: Incoming) -> tuple[Agent | None, Venue, str]:
    """Where agents share a bot and a channel, `name: text` picks one. The first listed is the default."""
    text = incoming.text.strip()
    if incoming.agent_tag:
        tagged = (
            (agent, venue, text) for agent, venue in venues if short_tag(agent.name) == incoming.agent_tag
        )
        return next(tagged, (None, Venue(), text))
    name, colon, rest = text.partition(":")
    for agent, venue in venues:
        if len(venues) > 1 and colon and name == agent.name:
            return agent, venue, rest.strip()
    return *venues[0], text


def _venue(agent: Agent, platform: str, incoming: Incoming) -> Venue | None:
    if platform in LOCAL_PLATFORMS:
        is_named_by_text = platform == "web" and parse(incoming.text) is None
        return Venue(title=words.one_line(incoming.text, 60) or None) if is_named_by_text else Venue()
    if (chat := agent.platforms.get(platform)) is None:
        return None
    if incoming.is_direct:
        title = f"DM with {incoming.author_name or incoming.author}"
        return Venue(dm.mode, title=title) if (dm := chat.dm_for(incoming.author)) else None
    if (channel := chat.channel_at(incoming.channel, incoming.thread, incoming.guild)) is None:
        return None
    return Venue(
        channel.mode or "mention",
        channel.scope or chat.scope or agent.scope,
        channel.context_messages,
        channel.name,
    )
