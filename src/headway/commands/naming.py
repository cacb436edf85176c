"""Finding the session that somebody names by the start of its id."""

from headway.commands.caller import Caller
from headway.context.locating import find_transcript
from headway.errors import HeadwayError
from headway.memory import plain_sessions, sessions


def plain_session(caller: Caller, start_of_id: str) -> str:
    """Its whole id. A person can name any on this machine, and an agent only what its recall reaches."""
    own = caller.viewer.own
    if own and start_of_id in (*(own.conversations or ()), *own.sessions):
        return start_of_id
    if own is None and (find_transcript(start_of_id) or plain_sessions.find(start_of_id)):
        return start_of_id
    with caller.view() as seen:
        found = sessions.find(seen.sources, start_of_id)
    if found.is_a_colleague_s:
        raise HeadwayError(
            f"That session ran on a colleague's machine. `headway log {start_of_id}` reads it."
        )
    return found.id
