"""Make the marginal likelihood of many alike groups cost as little as that of a few.

Take k unknowns that do not touch each other, have the same diagonal entry d at every value of the weights, and
are linked to the rest through r coefficients each: the intercepts of all groups with five rows, say. A rotation
among them leaves the integral as it is. That of the QR of their k × r coefficients leaves all but r of them linked
to nothing, and each of those adds only log d to the log determinant.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from conjugate.graph.selection import distinct
from conjugate.numerics import Array, IntArray

from .gram import SparseGram

_LEAST_SAVING = 24  # unknowns that a class must lose, to repay its QR


def rotate_alike(gram: SparseGram, pivots: IntArray, size: int) -> tuple[SparseGram, int, csr_array, Array] | None:
    """The matrix without the unknowns that come loose, and its size; their diagonal entries by monomial, and counts.

    `pivots` do not touch each other. None unless at least half of the terms go.
    """
    is_pivot = np.bincount(pivots, minlength=size) > 0
    touched = is_pivot[gram.first] | is_pivot[gram.second]
    pivot = np.where(is_pivot[gram.first], gram.first, gram.second)[touched]
    other, monomial = (gram.first + gram.second)[touched] - pivot, gram.monomial[touched]
    on_diagonal, coefficient = other == pivot, gram.coefficient[touched]
    diagonals = csr_array(
        (coefficient[on_diagonal], (pivot[on_diagonal], monomial[on_diagonal])), (size, gram.monomials)
    )
    key, example = distinct(other[~on_diagonal], monomial[~on_diagonal])
    links = csr_array((coefficient[~on_diagonal], (pivot[~on_diagonal], key)), (size, len(example)))
    key_other, key_monomial = other[~on_diagonal][example], monomial[~on_diagonal][example]

    classes = _classes(diagonals, links, pivots)
    if 2 * sum((len(members) - width) * (width + 1) for members, width in classes) < len(gram.first):
        return None
    kept, rotated, new = np.ones(size, bool), np.zeros(size, bool), []
    for members, width in classes:
        own = links[members]
        keys = np.unique(own.indices)
        upper = np.linalg.qr(own[:, keys].toarray(), mode="r")
        row, column = np.triu_indices(width)
        new.append((members[row], key_other[keys[column]], key_monomial[keys[column]], upper[row, column]))
        rotated[members], kept[members[width:]] = True, False
    stays = np.where(gram.first == gram.second, kept[gram.first], ~rotated[gram.first] & ~rotated[gram.second])
    old = tuple(array[stays] for array in (gram.first, gram.second, gram.monomial, gram.coefficient))
    first, second, monomials, coefficients = map(np.concatenate, zip(old, *new, strict=True))
    number = np.cumsum(kept) - 1
    reduced = replace(gram, first=number[first], second=number[second], monomial=monomials, coefficient=coefficients)
    counts = np.array([len(members) - width for members, width in classes], float)
    return reduced, int(kept.sum()), diagonals[np.array([members[0] for members, _ in classes])], counts


def _classes(diagonals: csr_array, links: csr_array, pivots: IntArray) -> list[tuple[IntArray, int]]:
    """The pivots with the same diagonal entry and the same pattern of links, and the number of those links."""
    keys = _fingerprints(diagonals, diagonals.data)[pivots], _fingerprints(links, np.ones(links.nnz))[pivots]
    codes, example = distinct(*(pd.factorize(key)[0] for key in keys))
    sizes, widths = np.bincount(codes), np.diff(links.indptr)[pivots[example]]
    members, ends = pivots[np.argsort(codes, kind="stable")], np.cumsum(sizes)
    return [
        (members[ends[c] - sizes[c] : ends[c]], int(widths[c])) for c in np.flatnonzero(sizes >= widths + _LEAST_SAVING)
    ]


def _fingerprints(matrix: csr_array, data: Array) -> IntArray:
    """A 64-bit hash of each row."""
    hashes = pd.util.hash_array(pd.util.hash_array(data) + matrix.indices.astype(np.uint64))
    return np.diff(np.append(np.uint64(0), np.cumsum(hashes))[matrix.indptr]).astype(np.intp)
