"""The one exception that stands for a problem the user can fix."""


class PosestreamError(Exception):
    """Bad input, a damaged model or an unusable engine. The message is one line naming the cause."""
