"""Who is heard, by which agent, and in which conversation. No I/O."""

from dataclasses import dataclass, replace

from headway.chat.table import parse
from headway.config.chat import Mode, Scope
from headway.config.settings import Agent
from headway.context.entries import LOCAL_PLATFORMS
from headway.gateway.connector import Incoming
from headway.replies.words import short_tag
from headway.store.records import Address, conversation_id

THREAD_MESSAGES = 30
GROUP_DM_MESSAGES = 10


@dataclass(frozen=True)
class Venue:
    """The settings that hold where a message was written."""

    mode: Mode = "auto"
    scope: Scope = "channel"
    context_messages: int = 0
    title: str | None = None
    thread_messages: int = 0

    @property
    def follows_threads(self) -> bool:
        """Whether any reply in a thread that the agent is in starts a turn."""
        return self.mode != "mention_only"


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
    # A bare mention in a thread points at the thread.
    has_content = (
        text or incoming.attachments or incoming.quotes or (incoming.mentions_bot and incoming.thread)
    )
    if agent is None or not (has_content and is_permitted(agent, platform, incoming)):
        return None
    command = parse(text)
    is_named = incoming.mentions_bot or command is not None
    is_called = venue.mode == "auto" or is_named
    if incoming.is_for_someone_else and not is_named and (incoming.thread or not is_called):
        return None
    if not is_called and (venue.scope, incoming.thread) == ("thread", None):
        return None
    thread = incoming.thread
    is_request = command is None or (command[0] in ("run", "later") and command[1] and incoming.is_typed)
    if venue.scope == "thread" and thread is None and is_request:
        thread = incoming.id  # The answer opens a thread under the message.
    address = Address(
        agent=agent.name,
        platform=platform,
        channel=incoming.channel,
        thread=thread,
        reply_token=incoming.reply_token,
        private=incoming.private,
        is_direct=incoming.is_direct,
        is_private_thread=incoming.is_in_private_thread,
    )
    key = conversation_id(agent.name, platform, incoming.channel, thread if venue.scope == "thread" else None)
    return Route(agent, key, address, text, venue, venue.scope == "thread" and thread is None, is_called)


def is_permitted(agent: Agent, platform: str, incoming: Incoming) -> bool:
    if platform in LOCAL_PLATFORMS:
        return True
    is_heard = platform in agent.platforms and not incoming.is_bot
    if incoming.is_outsider and not agent.names(platform, incoming.author, incoming.is_direct):
        return False
    return is_heard and agent.admits(platform, incoming.author, incoming.is_direct)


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
        return Venue()
    if (chat := agent.platforms.get(platform)) is None:
        return None
    if incoming.is_direct:
        title = f"DM with {incoming.author_name or incoming.author}"
        if (dm := chat.dm_for(incoming.author)) is None:
            return None
        unheard = GROUP_DM_MESSAGES if dm.mode != "auto" else 0
        return Venue(dm.mode, context_messages=unheard, title=title, thread_messages=THREAD_MESSAGES)
    if (channel := chat.channel_at(incoming.channel, incoming.thread, incoming.guild)) is None:
        return None
    return Venue(
        channel.mode or "mention",
        # A session that the channel shared would tell everyone there what was said in private.
        "thread" if incoming.is_in_private_thread else channel.scope or chat.scope or agent.scope,
        channel.context_messages,
        channel.name,
        THREAD_MESSAGES if channel.context_messages else 0,
    )
