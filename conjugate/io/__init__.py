"""Files as people save them, streamed as the arguments of `update`. `Reader` joins these steps:

1. A `Source` gives the cells of one format: `text`, `parquet` or `workbook`.
2. `Table` finds the rows of data, below the `header` and within the `bounds` of notes and other tables.
3. `Totals` takes out the rows that sum others, which it knows by their `words` or their `sums`.
4. `Columns` turns cells into `numbers` and `labels`.
5. `Ledger` refuses an input that was fitted before, or has an `overlap` with one.
"""

from .cells import folded
from .columns import Arguments, Field, Kind
from .ledger import Ledger
from .reader import Reader
from .source import ReadOptions

__all__ = ["Arguments", "Field", "Kind", "Ledger", "ReadOptions", "Reader", "folded"]
