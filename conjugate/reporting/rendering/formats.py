"""The two forms of a report: a page, and a notebook."""

import re
from functools import cache
from typing import Any

import jinja2

from conjugate.reporting.results import Results

from .document import Gallery, Part, Table
from .sections import compose

_TITLE = "Bayesian analysis"


def as_html(results: Results, title: str | None) -> str:
    return _template("page").render(title=_title(results, title), date=results.date, parts=compose(results))


def as_notebook(results: Results, title: str | None) -> str:
    import nbformat

    from .carrying_on import closing_cells, loading_cell

    parts = compose(results)
    galleries = [b for part in parts for section in part.sections for b in section.blocks if isinstance(b, Gallery)]
    drawings = [[picture.svg for picture in gallery.pictures] for gallery in galleries]
    cells = [_text_cell(1, _title(results, title)), *_cells(parts), *closing_cells(results)]
    # The findings stay on top; only the pictures need what this cell loads.
    first_code = next(place for place, cell in enumerate(cells) if cell.cell_type == "code")
    cells.insert(first_code, loading_cell(results, drawings))
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
    return str(nbformat.writes(notebook))


def _title(results: Results, title: str | None) -> str:
    only = results.analyses[0].name if len(results.analyses) == 1 else ""
    return ": ".join(filter(None, [title and str(title), only])) or _TITLE


def _cells(parts: list[Part]) -> list[Any]:
    from nbformat import v4

    cells, shown = [], 0
    for part in parts:
        cells += [_text_cell(2, part.title)] if part.title else []
        for section in part.sections:
            cells.append(_text_cell(3 if part.title else 2, section.title))
            for block in section.blocks:
                if isinstance(block, Gallery):
                    outputs = [
                        v4.new_output("display_data", {"image/svg+xml": p.svg, "text/plain": p.description})
                        for p in block.pictures
                    ]
                    cells.append(v4.new_code_cell(f"show_pictures({shown})", outputs=outputs))
                    shown += 1
                elif not (isinstance(block, Table) and block.folded):
                    cells.append(_text_cell(block=block))
    return cells


def _text_cell(level: int = 0, heading: str = "", block: Any = None) -> Any:
    """Markdown leaves one line of HTML alone. TeX's delimiters go apart into spans, where MathJax misses them."""
    from nbformat import v4

    line = " ".join(_template("cell").render(level=level, heading=heading, block=block).split())
    return v4.new_markdown_cell(re.sub(r"[$\\`]", lambda mark: f"<span>&#{ord(mark[0])};</span>", line))


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("conjugate.reporting.rendering", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(f"{name}.jinja")
