"""The base of every error that is written for a person to read."""


class HeadwayError(Exception):
    """Says what went wrong and how to fix it. It is shown as it is, with no traceback."""


class Outdated(HeadwayError):
    """A command would no longer do what its preview showed."""

    def __init__(self) -> None:
        super().__init__("Something has changed since the preview, so nothing was done.")


class NotUnderstood(HeadwayError):
    """A command's arguments have no meaning. In the shell that is a usage error."""
