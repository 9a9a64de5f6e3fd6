"""Problems that the user can fix."""


class PosestreamError(Exception):
    """Bad input, a damaged model or an unusable engine. The message is one line naming the cause."""


class InputError(PosestreamError):
    """Something is wrong with one source; others may be fine."""


def last_line(message: object) -> str:
    """The end of a library's long message, which is where it names the cause."""
    return str(message).strip().rpartition("\n")[2].strip()
