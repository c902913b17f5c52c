"""The two forms of a report: a page, and a notebook."""

from functools import cache

import jinja2

from conjugate.reporting.results import ExperimentResults, Results

from .sections import compose


def as_html(results: Results, title: str | None) -> str:
    return _template("page").render(title=_title(results, title), date=results.date, parts=compose(results))


def as_notebook(results: Results, title: str | None) -> str:
    from .notebook import write_notebook

    return write_notebook(results, compose(results), _title(results, title), _template("cell").render)


def _title(results: Results, title: str | None) -> str:
    only = results.parts[0].name if len(results.parts) == 1 else ""
    default = "A/B test" if all(isinstance(part, ExperimentResults) for part in results.parts) else "Bayesian analysis"
    return ": ".join(filter(None, [title and str(title), only])) or default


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
