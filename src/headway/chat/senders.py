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
    """The one rule for what reaches beyond a conversation, such as approving a tool or a project's pin."""
    place = message.address
    if place.platform in LOCAL_PLATFORMS:
        return True
    if (approvers := agent.approvers_on(place.platform)) is not None:
        return message.author in approvers
    return agent.names(place.platform, message.author, place.is_direct)


def how_to_be_named(agent: Agent, message: InboxMessage) -> str:
    """For a refusal: the line of the config that would make this sender an approver."""
    platform = message.address.platform
    people = ", ".join([*(agent.approvers_on(platform) or []), message.author])
    where = "" if agent.on(platform).approvers is None else f"`chat.{platform}` of "
    return (
        f"To allow it, put the line `approvers: [{people}]` under {where}the agent {agent.name} in the "
        "config, and run `headway reload`. The web page and the terminal need no such line."
    )
