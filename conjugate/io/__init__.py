"""Files as people save them, streamed as the arguments of `update`; and tables on the way out.

A `Source` gives the cells of one format. `Table` finds the rows of data among titles, notes and other tables, and
`Totals` takes out the rows that sum others. `Columns` turns cells into numbers and labels, and `Reader` joins them all.
"""

from .columns import Arguments, Field, Kind
from .ledger import Ledger
from .reader import Reader
from .source import ReadOptions, folded
from .writing import csv_text

__all__ = ["Arguments", "Field", "Kind", "Ledger", "ReadOptions", "Reader", "csv_text", "folded"]
