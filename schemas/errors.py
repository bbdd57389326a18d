"""The one error that is the user's to fix."""

from pydantic import AfterValidator, ValidationError


class InputError(ValueError):
    """A file, option or record cannot be used. The message never quotes patient text."""


def readable_up_to(newest: int) -> AfterValidator:
    """For the field that gives a stored format's version."""

    def check(version: int) -> int:
        if version > newest:
            raise ValueError(f"it is newer than {newest}; upgrade Triagewatch")
        return version

    return AfterValidator(check)


def explain(error: ValidationError) -> str:
    """Say which fields are wrong, without the values that pydantic's own message quotes."""
    faults = []
    for fault in error.errors(include_input=False, include_url=False)[:3]:
        reason = fault["msg"].removeprefix("Value error, ")
        # Deeper parts of a location are keys that the sender chose, and could hold anything.
        faults.append(f"{fault['loc'][0]}: {reason}" if fault["loc"] else reason)
    return "; ".join(dict.fromkeys(faults))
