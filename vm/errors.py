"""What the VM raises."""


class ProgramError(Exception):
    """A compiled program that is damaged, from another version, or refused by the verifier."""


class Unchecked(Exception):
    """Content that a rule could not be applied to. The machine never lets it pass as if it had been checked."""


class Cancelled(Exception):
    """Ends a run in a thread that nobody waits for any more."""
