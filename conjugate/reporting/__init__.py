"""Reports: `gathering` computes the `results`, and `rendering` turns them into a page or a notebook."""

from .files import check_report_path
from .run import report

__all__ = ["check_report_path", "report"]
