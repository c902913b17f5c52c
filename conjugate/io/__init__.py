"""Files as people save them, streamed as the arguments of `update`; and tables on the way out.

A `Source` gives the cells of one format, `cells` turns their text into numbers and labels, and `Reader` joins
the two.
"""

from .reader import Field, Reader
from .source import ReadOptions, folded
from .writing import csv_text, table_text

__all__ = ["Field", "ReadOptions", "Reader", "csv_text", "folded", "table_text"]
