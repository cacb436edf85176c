"""The blocks that Headway and Claude Code add to a prompt for the model. They are nobody's words."""

import re

INJECTED = r"<(headway-[\w-]+|channel-history|handoff-note|system-reminder|ide_\w+)(?: [^<>]*)?>"
INJECTED_BLOCK = re.compile(rf"{INJECTED}(?:(?!<\1>).)*?</\1>", re.DOTALL)
# The brief quotes people, who may have written its closing tag themselves.
WHOLLY_INJECTED = re.compile(rf"(?=<(?:headway|channel|handoff)-){INJECTED}.*</\1>", re.DOTALL)


def as_data(tag: str, text: str) -> str:
    """A block that is no person's words, and which `text` cannot close."""
    return f"<{tag}>\n{re.sub(r'<(?=/?headway-)', '&lt;', text, flags=re.IGNORECASE)}\n</{tag}>"


def without_injected(text: str) -> str:
    """Without the blocks that Headway and Claude Code add for the model."""
    if "</" not in text:
        return text
    if WHOLLY_INJECTED.fullmatch(text.strip()):
        return ""
    rest, count = INJECTED_BLOCK.subn("", text)
    return rest.strip() if count else text
