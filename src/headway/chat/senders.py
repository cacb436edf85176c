"""What the sender of a message may do."""

from headway.config.settings import Agent
from headway.context.entries import LOCAL_PLATFORMS
from headway.store.records import InboxMessage


def is_still_permitted(agent: Agent, message: InboxMessage) -> bool:
    """Whether its author may use the agent now. A reload may have changed that since it was stored."""
    place = message.address
    is_exempt = not message.has_person or place.platform in LOCAL_PLATFORMS
    return is_exempt or agent.admits(place.platform, message.author, place.is_direct)


def may_change_the_project(agent: Agent, message: InboxMessage) -> bool:
    platform = message.address.platform
    approvers = agent.approvers_on(platform)
    return platform in LOCAL_PLATFORMS or approvers is None or message.author in approvers
