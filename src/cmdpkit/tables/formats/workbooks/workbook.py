"""Spreadsheets: xlsx, and the xls and ods that the same library reads."""

import json
import os
import subprocess
import sys
from pathlib import Path

from cmdpkit.common.labels import preview
from cmdpkit.errors import InputError, LimitError
from cmdpkit.tables.common.roles import ColumnMapping
from cmdpkit.tables.common.table import Table
from cmdpkit.tables.formats.delimited import table_below
from cmdpkit.tables.formats.header import find_header
from cmdpkit.tables.formats.workbooks import workbook_export

MAX_SECONDS = 300


def read_workbook(path: Path, mapping: ColumnMapping, scratch: Path, max_bytes: int) -> Table:
    files = _export_sheets(path, scratch, max_bytes)
    headers = {sheet: header for sheet, file in files.items() if (header := find_header(file, mapping, ","))}
    if not headers:
        raise InputError("the workbook is empty: it needs a header and rows")
    tables = [sheet for sheet, header in headers.items() if header.roles]
    if len(tables) > 1:
        raise InputError(
            f"the sheets {preview(tables)} each hold a table: join them, or save the one to read by itself"
        )
    sheet = tables[0] if tables else max(headers, key=lambda sheet: headers[sheet].fit)
    notes = [f"Only the sheet {sheet!r} was read."] if len(headers) > 1 else []
    return table_below(files[sheet], headers[sheet], None, notes)


def _export_sheets(path: Path, scratch: Path, max_bytes: int) -> dict[str, Path]:
    """Each sheet as a CSV file."""
    command = [sys.executable, "-P", workbook_export.__file__, *map(str, (path, scratch, max_bytes))]
    try:
        export = subprocess.run(command, capture_output=True, timeout=MAX_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise LimitError(
            f"the workbook is past the limit of {MAX_SECONDS} s to read: save it as CSV"
        ) from None
    if export.returncode == workbook_export.DAMAGED:
        reason = json.loads(export.stdout)[:200]
        raise InputError(f"the file is not a workbook that can be read ({reason}): save it as CSV UTF-8")
    if export.returncode == workbook_export.CANNOT_WRITE:
        raise OSError(int(export.stdout), os.strerror(int(export.stdout)))
    if export.returncode:
        raise LimitError(
            f"the workbook is damaged, or past the limit of {max_bytes:,} bytes of cells or "
            f"{workbook_export.MAX_MEMORY:,} of memory: clear any stray cells far from the table, or save "
            "it as CSV UTF-8"
        )
    return {sheet: scratch / f"{at}.csv" for at, sheet in enumerate(json.loads(export.stdout))}
