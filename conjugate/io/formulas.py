"""The formulas of an .xlsx sheet that were never calculated, which calamine cannot tell from empty cells or zeros.

Programs that write workbooks store no value for a formula, or else a 0 and the wish to calculate on loading.
"""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile, is_zipfile

from conjugate.errors import InputError

UNCALCULATED = "#FORMULA!"  # stands for such a cell, as Excel's own codes stand for other errors

_BOOK = "xl/workbook.xml"


def uncalculated(path: Path, sheet: str) -> list[tuple[int, int]]:
    """The row and column, from 0, of each formula without a value of its own."""
    try:
        return list(_uncalculated(path, sheet))
    except (KeyError, BadZipFile, ElementTree.ParseError) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from None


def _uncalculated(path: Path, sheet: str) -> Iterator[tuple[int, int]]:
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
                        if cell.find("{*}f") is not None and _lacks_value(cell, stale):
                            yield row, column
                    element.clear()


def _lacks_value(cell: ElementTree.Element, stale: bool) -> bool:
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
