"""The root of the exceptions whose text is written for a user: one line, with the cause and the remedy."""


class RefundnetError(Exception):
    """Something that a user can understand and act on, as opposed to a fault in this program."""

    exit_status = 2
    """What a command that this ends exits with."""


class SignerError(RefundnetError):
    """A key that is kept outside this process could not be made to sign."""
