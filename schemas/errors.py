"""The one error that is the user's to fix."""

from pydantic import ValidationError


class InputError(ValueError):
    """A file, option or record cannot be used. The message never quotes patient text."""


def explain(error: ValidationError) -> str:
    """Say which fields are wrong, without the values that pydantic's own message quotes."""
    faults = []
    for fault in error.errors(include_input=False, include_url=False)[:3]:
        reason = fault["msg"].removeprefix("Value error, ")
        # Deeper parts of a location are keys that the sender chose, and could hold anything.
        faults.append(f"{fault['loc'][0]}: {reason}" if fault["loc"] else reason)
    return "; ".join(dict.fromkeys(faults))
