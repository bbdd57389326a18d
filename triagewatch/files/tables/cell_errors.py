"""A cell that cannot be converted. The table adds the row and column to the message."""

import polars as pl


class CellError(Exception):
    def __init__(self, index: int, reason: str) -> None:
        super().__init__(reason)
        self.index = index


def refuse_first(bad: pl.Series, reason: str) -> None:
    if bad.any():
        raise CellError(bad.arg_true()[0], reason)
