"""The one reader and writer of users' files. docs/files.md says what they accept.

Cells are patient text, and so are the "column names" of a file with no header. Messages quote
neither, and libraries' errors, which do, are never passed on.
"""

from triagewatch.files.tables.json_lines import is_json_lines
from triagewatch.files.tables.reading import read_batches, read_table
from triagewatch.files.tables.table import Table
from triagewatch.files.tables.writing import open_csv

__all__ = ["Table", "is_json_lines", "open_csv", "read_batches", "read_table"]
