"""Compilation of the detectors' inner loops."""

from collections.abc import Callable
from typing import cast

from numba import njit


def compiled[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` at its first call, and cache the result wherever numba can write.

    The cache notices changes to the function's own file only, so a compiled function must not
    call one from another file.
    """
    try:
        kernel = njit(cache=True, error_model="numpy")(function)
    except RuntimeError:
        # Neither the package's folder nor the user's cache folder is writable.
        kernel = njit(error_model="numpy")(function)
    return cast("Callable[P, R]", kernel)
