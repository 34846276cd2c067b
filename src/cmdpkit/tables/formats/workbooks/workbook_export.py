"""A program that writes each sheet of a workbook as CSV, and prints the sheets' names.

It runs in a process of its own, with capped memory. Calamine holds a sheet as a full rectangle, so a tiny
file with one far cell can ask for gigabytes, and a failed allocation aborts the process.
"""

import csv
import errno
import json
import sys
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile, is_zipfile

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum

from cmdpkit.tables.common.refusals import UNCALCULATED
from cmdpkit.tables.formats.workbooks.formulas import Formulas

MAX_MEMORY = 2 * 2**30
TOO_LARGE = 3
DAMAGED = 4
CANNOT_WRITE = 5


def export(path: Path, folder: Path, max_bytes: int) -> list[str]:
    with path.open("rb") as source:
        workbook = CalamineWorkbook.from_filelike(source)
    sheets = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    formulas = Formulas(ZipFile(path)) if is_zipfile(path) else None
    written = 0
    for at, sheet in enumerate(sheets):
        rows = workbook.get_sheet_by_name(sheet).to_python(skip_empty_area=False, preserve_errors=True)
        _mark_uncalculated(rows, list(formulas.uncalculated(sheet)) if formulas else [])
        with (folder / f"{at}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            for row in rows:
                written += writer.writerow(map(_as_shown, row))
                if written > max_bytes:
                    sys.exit(TOO_LARGE)
    return sheets


def _as_shown(cell: object) -> object:
    """A workbook holds every number as a float, and shows a whole one with no decimals."""
    if type(cell) is float and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return cell.value if type(cell) is CellError else cell


def _mark_uncalculated(rows: list[list[Any]], cells: list[tuple[int, int]]) -> None:
    if not cells:
        return
    # Cells with no value may lie outside the rectangle that was read.
    width = max(len(rows[0]) if rows else 0, 1 + max(column for _, column in cells))
    rows += [[] for _ in range(len(rows), 1 + max(cells)[0])]
    for row in rows:
        row += [""] * (width - len(row))
    for at, column in cells:
        rows[at][column] = UNCALCULATED


def main() -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        inherited = resource.getrlimit(resource.RLIMIT_AS)[0]
        if not 0 <= inherited <= MAX_MEMORY:
            resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    try:
        print(json.dumps(export(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))))
    except (CalamineError, BadZipFile, ParseError, KeyError, ValueError) as error:
        print(json.dumps(str(error)))
        sys.exit(DAMAGED)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        print(error.errno)
        sys.exit(CANNOT_WRITE)


if __name__ == "__main__":
    main()
