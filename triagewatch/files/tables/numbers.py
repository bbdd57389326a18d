"""Turns a column of text into numbers."""

import polars as pl

from triagewatch.files.tables.cell_errors import refuse_first

CellValue = str | int | float | None

_GROUPED = r"^[+-]?[1-9][0-9]{0,2}%s[0-9]{3}$"
# No leading zero and at most 15 digits: anything else is a code, which a number would change.
_WHOLE = r"^-?(0|[1-9][0-9]{0,14})$"
_FRACTION = r"^-?(0|[1-9][0-9]{0,14})?[.,][0-9]+([eE][+-]?[0-9]{1,2})?$"
_SPREADSHEET_ERROR = r"^#(N/A|[\p{Lu}/0]+[!?])$"  # #DIV/0!, in any language
_TYPESET = {chr(ord(plain) + 0xFEE0): plain for plain in "0123456789.,+-%"} | {"\u2212": "-"}


def to_numbers(cells: pl.Series) -> pl.Series:
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() > cells.null_count():
        typed = _plain_digits(cells)
        refuse_first(
            _may_be_thousands(typed),
            "the mark in this number could be a decimal point or separate thousands; "
            "write the column with decimal points and no separators",
        )
        digits = typed.str.strip_suffix("%").str.strip_chars().str.replace(",", ".", literal=True)
        divisor = typed.str.ends_with("%").cast(pl.Float64) * 99 + 1
        numbers = digits.cast(pl.Float64, strict=False) / divisor
    refuse_first(
        cells.is_not_null() & ~numbers.is_finite().fill_null(False),
        "it is not a number; leave the cell empty if the value is missing",
    )
    return numbers


def to_values(cells: pl.Series) -> list[CellValue]:
    """Plain numbers as numbers, a spreadsheet's error as missing, and the rest as text."""
    plain = _plain_digits(cells)
    cells = plain.zip_with(plain.str.contains(f"{_WHOLE}|{_FRACTION}").fill_null(False), cells)
    kinds = zip(
        cells,
        cells.str.contains(_WHOLE),
        cells.str.contains(_FRACTION) & ~_may_be_thousands(cells),
        cells.str.contains(_SPREADSHEET_ERROR),
        strict=True,
    )
    return [
        int(cell) if whole else float(cell.replace(",", ".")) if fraction else None if bad else cell
        for cell, whole, fraction, bad in kinds
    ]


def _plain_digits(cells: pl.Series) -> pl.Series:
    """Full-width digits and a typeset minus, as ASCII. NFKC would also turn 10² into 102."""
    return cells.str.replace_many(_TYPESET)


def _may_be_thousands(cells: pl.Series) -> pl.Series:
    """1,234 is a fraction only beside the likes of 0,5; and beside those, 1.234 may not be."""
    grouped = cells.str.contains(_GROUPED % ",")
    if (cells.str.contains(",", literal=True) & ~grouped).any():
        return cells.str.contains(_GROUPED % r"\.")
    return grouped
