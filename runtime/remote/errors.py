"""The one way in which an outside call fails."""

from .usage import NO_USAGE, Usage


class CallFailed(Exception):
    """A call gave no verdict. `kind` is a short stable word, and `retry_after` is set if another try is worthwhile.

    The message goes into events and logs, so it never holds inspected content, a model's or server's words, or a key.
    """

    # The tokens that were spent all the same.
    usage: Usage = NO_USAGE
    # What the model had written when it was stopped. A block in it stands.
    unfinished = ""

    def __init__(self, kind: str, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(kind, message)
        self.kind = kind
        self.message = message
        self.retry_after = retry_after

    def __str__(self) -> str:
        return self.message
