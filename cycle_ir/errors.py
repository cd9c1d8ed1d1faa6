class InputError(ValueError):
    """An invalid file, image or option. The message is one line, and can be shown to users."""


class LimitError(InputError):
    """An input or output image that exceeds a size limit."""


def format_error(error: BaseException) -> str:
    """Return the first line of the message of `error`, without an OSError's number and path."""
    message = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return message.splitlines()[0]
