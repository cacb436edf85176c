"""The base of every error that is written for a person to read."""


class HeadwayError(Exception):
    """Says what went wrong and how to fix it. It is shown as it is, with no traceback."""
