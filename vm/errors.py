"""What the VM raises."""


class ProgramError(Exception):
    """A compiled program that is damaged, from another version, or refused by the verifier."""


class SessionRequiredError(RuntimeError):
    """A stage whose conditions need a session was run with none."""

    def __str__(self) -> str:
        return f"`{self.args[0]}` reads or feeds `fired` or another term that needs memory: run it on `guard.session()`"


class Unchecked(Exception):
    """Content that a rule could not be applied to. The machine never lets it pass as if it had been checked."""


class TooLarge(Exception):
    """The content is more than the caller was ready to spend time on."""


class Cancelled(Exception):
    """Ends a run in a thread that nobody waits for any more."""
