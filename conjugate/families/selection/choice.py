"""Where pickles from release 0.1.0 look for the functions behind a fitted prior's `scores`."""

from conjugate.selection.choice import _profile_table as _profile_table
from conjugate.selection.choice import _table as _table
