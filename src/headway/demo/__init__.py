"""A tour with no account: the real gateway and the real Claude Code, against a scripted model."""
