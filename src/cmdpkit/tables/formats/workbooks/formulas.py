"""Finding the formulas of an xlsx workbook that were never calculated, which calamine cannot tell.

A library that writes a formula saves no value with it, as openpyxl does, or saves 0 and asks the spreadsheet
to calculate on opening, as XlsxWriter does. A spreadsheet drops that request when it saves.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from xml.etree import ElementTree
from zipfile import ZipFile

_FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[\s>/]")
_ADDRESS = re.compile(r"\$?([A-Za-z]+)\$?([0-9]+)")


class Formulas:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._members = {name.lower(): name for name in archive.namelist()}
        self._parts: dict[str, str] = {}
        self._awaits_calculation = False
        if "xl/workbook.xml" not in self._members:  # ods or xlsb
            return
        book = self._parsed("xl/workbook.xml")
        targets = {
            each.get("Id"): each.get("Target", "") for each in self._parsed("xl/_rels/workbook.xml.rels")
        }
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            target = targets[next(value for key, value in sheet.items() if key.endswith("}id"))]
            self._parts[sheet.get("name", "")] = "xl/" + target.lstrip("/").removeprefix("xl/")
        self._awaits_calculation = any(
            each.get("fullCalcOnLoad") in ("1", "true") or each.get("calcOnSave") in ("0", "false")
            for each in book.iterfind("{*}calcPr")
        )

    def uncalculated(self, sheet: str) -> Iterator[tuple[int, int]]:
        """The row and the column of each such cell, from 0."""
        part = self._members.get(self._parts.get(sheet, "").lower())
        if part is None or not self._has_formulas(part):
            return
        zeros: dict[int, list[tuple[int, int]]] = defaultdict(list)
        with_results = set()
        for cells, kind, value in self._formulas(part):
            column = cells[0][1]
            if not value and kind not in ("str", "inlineStr"):
                yield from cells
            elif self._awaits_calculation and value in ("", "0"):
                zeros[column] += cells
            elif kind in ("n", "b") or (kind == "str" and cells[0][0]):
                with_results.add(column)
        # A program can save each formula's result itself, and then some may be 0.
        for column in zeros.keys() - with_results:
            yield from zeros[column]

    def _parsed(self, part: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._archive.read(self._members[part]))

    def _has_formulas(self, part: str) -> bool:
        with self._archive.open(part) as stream:
            text = b""
            while block := stream.read(2**20):
                if _FORMULA_TAG.search(text := text[-64:] + block):
                    return True
        return False

    def _formulas(self, part: str) -> Iterator[tuple[list[tuple[int, int]], str, str]]:
        """The cells that each formula fills, and the type and the text of its saved value."""
        row = -1
        with self._archive.open(part) as stream:
            for _, element in ElementTree.iterparse(stream):
                if not element.tag.endswith("}row"):
                    continue
                space = element.tag.removesuffix("row")
                # A row or a cell with no address follows the one before.
                row, named, since = int(element.get("r", row + 2)) - 1, None, 0
                for cell in element:
                    named, since = (address, 0) if (address := cell.get("r")) else (named, since + 1)
                    if (formula := cell.find(space + "f")) is None:
                        continue
                    cells = [(row, (_place(named)[1] if named else -1) + since)]
                    if formula.get("t") == "array" and ":" in (span := formula.get("ref", "")):
                        (top, left), (bottom, right) = map(_place, span.split(":"))
                        cells = [(at, to) for at in range(top, bottom + 1) for to in range(left, right + 1)]
                    if cells:
                        yield cells, cell.get("t", "n"), cell.findtext(space + "v") or ""
                element.clear()


def _place(address: str) -> tuple[int, int]:
    if not (found := _ADDRESS.fullmatch(address)):
        raise ValueError(f"{address!r} is not the address of a cell")
    column = 0
    for letter in found[1].upper():
        column = 26 * column + ord(letter) - ord("A") + 1
    return int(found[2]) - 1, column - 1
