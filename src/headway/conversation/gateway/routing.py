"""Who is heard, by which agent, and in which conversation. No I/O."""

from dataclasses import dataclass, replace

from headway.config.settings import Agent, Channel, Chat, DirectMessages, Mode, Scope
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
    if incoming.is_direct:
        rules = _dm_rules(agent, platform)
        admitting = next((dm for dm in rules if dm.admits(incoming.author)), None)
        if admitting is None or any(incoming.author in dm.blocklist for dm in rules):
            return None
        return Venue(admitting.mode, title=f"DM with {incoming.author_name or incoming.author}")
    chat = agent.on(platform)
    if platform == "slack" and agent.chat.slack:
        listed = next((each for each in agent.chat.slack.channels if each.id == incoming.channel), None)
        return _channel_venue(listed, chat, "mention") if listed else None
    for guild in agent.chat.discord.guilds if agent.chat.discord else []:
        if guild.id == incoming.guild:
            by_id = {each.id: each for each in guild.channels}
            listed = by_id.get(incoming.thread or "") or by_id.get(incoming.channel)
            if listed or guild.default_channel_mode:
                return _channel_venue(
                    listed or Channel(id=incoming.channel), chat, guild.default_channel_mode or "mention"
                )
    return None


def _channel_venue(channel: Channel, chat: Chat, default_mode: Mode) -> Venue:
    return Venue(
        channel.mode or default_mode, channel.scope or chat.scope, channel.context_messages, channel.name
    )


def _dm_rules(agent: Agent, platform: str) -> list[DirectMessages]:
    chat = agent.on(platform)
    guilds = agent.chat.discord.guilds if platform == "discord" and agent.chat.discord else []
    return [chat.dm, *(guild.dm for guild in guilds if guild.dm and chat.dm.enabled)]
