"""The outcome of one part of a verification."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    """One part of a verification and how it came out.

    Attributes
    ----------
    name : {"density", "mode", "draws", "convergence"}
    status : {"pass", "fail", "inconclusive", "note", "skipped"}
        Only "fail" and "inconclusive" bear on the verdict.
    message : str
        What was found, in plain sentences.

    Examples
    --------
    >>> Check("mode", "note", "The posterior is flat.").status
    'note'
    """

    name: Literal["density", "mode", "draws", "convergence"]
    status: Literal["pass", "fail", "inconclusive", "note", "skipped"]
    message: str
