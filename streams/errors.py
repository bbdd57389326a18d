"""Faults that a service meets by waiting, or by starting again."""


class OutageError(Exception):
    """Work must wait for something. The message says for what, and quotes no patient."""


class StartAgainError(Exception):
    """What a service remembers no longer holds. The message says why."""
