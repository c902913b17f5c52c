"""The migration of notebook reports that release 0.1.0 saved: the names under which it pickled posteriors.

Only those pickles import this. Of each posterior the recipe and the statistics are kept, from which
`Belief.__setstate__` updates it again. tests/reporting/test_old_notebooks.py loads such a notebook.
"""

import sys
from types import ModuleType
from typing import Any

from conjugate import beliefs


class Reduced(beliefs.Reduced):
    def __setstate__(self, state: dict[str, Any]) -> None:
        """A statistic's arrays have other names now, in the same order."""
        old = state["statistic"]
        vars(self).update(state, statistic=type(old)(*list(vars(old).values())[: len(old.fields)]))


# A fitted prior names the function that lists its candidates' scores. As in a saved file, those are not kept.
_scores = ModuleType("conjugate.families.selection.choice")
vars(_scores).update(_table=dict, _profile_table=dict)
sys.modules[_scores.__name__] = _scores
