"""The formulas of an .xlsx sheet, of which calamine gives only the stored values."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile, is_zipfile

from conjugate.errors import InputError

_BOOK = "xl/workbook.xml"
_SUM = r"(?:SUM\(|SUBTOTAL\(\d+,)([A-Z]+)\d+:\1\d+\)"


@dataclass(frozen=True)
class Formula:
    """The cell of a formula, counted from 0; whether it was calculated; and whether it sums its own column."""

    row: int
    column: int
    has_value: bool
    is_total: bool


def formulas(path: Path, sheet: str) -> list[Formula]:
    """Those of one sheet; none in a workbook of another format."""
    try:
        return list(_formulas(path, sheet))
    except (KeyError, BadZipFile, ElementTree.ParseError) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from None


def _formulas(path: Path, sheet: str) -> Iterator[Formula]:
    if not is_zipfile(path):
        return
    with ZipFile(path) as archive:
        if _BOOK not in archive.namelist():
            return
        book = ElementTree.fromstring(archive.read(_BOOK))
        stale = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
        part = _part(archive, book, sheet)
        if not re.search(rb"[<:]f[ >]", archive.read(part)):  # most sheets have no formula, and need no parsing
            return
        with archive.open(part) as file:
            row = -1
            for _, element in ElementTree.iterparse(file):
                if element.tag.endswith("}row"):
                    row, column = int(element.get("r", row + 2)) - 1, -1
                    for cell in element.iterfind("{*}c"):
                        column = _column(cell.get("r", "")) if "r" in cell.attrib else column + 1
                        if (text := cell.findtext("{*}f")) is not None:
                            summed = re.fullmatch(_SUM, text.replace("$", ""))
                            is_total = summed is not None and _column(summed[1]) == column
                            yield Formula(row, column, not _lacks_value(cell, stale), is_total)
                    element.clear()


def _lacks_value(cell: ElementTree.Element, stale: bool) -> bool:
    """Programs that write workbooks store no value for a formula, or else a 0 and the wish to calculate on loading."""
    value = cell.findtext("{*}v")
    return (stale and value == "0") or (not value and cell.get("t") not in ("str", "inlineStr"))


def _part(archive: ZipFile, book: ElementTree.Element, sheet: str) -> str:
    """Where in the archive a sheet lies."""
    entry = {each.get("name"): each for each in book.iterfind(".//{*}sheet")}[sheet]
    key = {name.rpartition("}")[2]: value for name, value in entry.attrib.items()}["id"]
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {link.get("Id"): link for link in links}[key].attrib["Target"]
    return str(PurePosixPath("/xl", target.removeprefix("xl/"))).lstrip("/")


def _column(address: str) -> int:
    """The position of the column in an address such as AB12."""
    number = 0
    for letter in filter(str.isalpha, address.upper()):
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1
