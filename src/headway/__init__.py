"""Claude Code agents in team chat, with an exact context meter and work that outlives the context."""

__version__ = "0.1.0"
