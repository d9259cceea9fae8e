"""Reading a file of cases or of batch inputs, row by row: JSON Lines, a JSON array, CSV or an Excel workbook."""

from legato.evals.files.read import read_rows
from legato.evals.files.row import Row

__all__ = ["Row", "read_rows"]
