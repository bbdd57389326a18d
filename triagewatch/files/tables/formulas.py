"""Keeps a spreadsheet from running text as a formula, in a way that our reader can undo."""

import polars as pl

# Text that already starts with the guard gets another, so that removing one is always right.
_FORMULA = r"'*\s*[=+\-@]"
_SIGNED_NUMBER = r"^\s*[+-]([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?%?\s*$"


def guarded(cells: pl.Expr) -> pl.Expr:
    runs = cells.str.contains(f"^{_FORMULA}") & ~cells.str.contains(_SIGNED_NUMBER)
    return pl.when(runs).then("'" + cells).otherwise(cells).name.keep()


def unguarded(cells: pl.Expr) -> pl.Expr:
    return cells.str.replace(f"^'({_FORMULA})", "${1}")
