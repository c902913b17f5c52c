"""Read an expression as a sparse linear map of some free variables, whose weights may depend on the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from conjugate.numerics import Array, IntArray
from conjugate.numerics.elimination import ONE as ONE  # the column, and the slot, that holds the number one

from . import ops
from .evaluation import Values, evaluate
from .ops import Variable, scalar
from .product import Product, Products
from .selection import distinct, positions, selection
from .snapshot import Refusal, Site

_MOST_ENTRIES = 200_000_000


class NotLinear(Refusal):
    def __init__(self, culprits: frozenset[Site], how: str) -> None:
        super().__init__(how)
        self.culprits = culprits


class Slots:
    """Numbers the random weights: every element of every power of an atom, after the number one."""

    def __init__(self) -> None:
        self.starts: dict[tuple[Variable, float], int] = {}
        self.size = 1

    def start(self, atom: Variable, power: float, size: int) -> int:
        if (atom, power) not in self.starts:
            self.starts[atom, power] = self.size
            self.size += size
        return self.starts[atom, power]

    def owners(self, used: IntArray) -> list[tuple[Variable, float, IntArray]]:
        """Sorted slot numbers as (atom, power, elements), less the number one."""
        edges = np.searchsorted(used, [*self.starts.values(), self.size])
        return [
            (atom, power, used[low:high] - start)
            for ((atom, power), start), low, high in zip(self.starts.items(), edges, edges[1:], strict=False)
            if high > low
        ]


class Weights:
    """Products of slots, one for each row of `table`, ready to evaluate."""

    def __init__(self, slots: Slots, table: IntArray) -> None:
        used, compact = np.unique(np.append(table.ravel(), ONE), return_inverse=True)
        self._table = compact[:-1].reshape(table.shape)
        self._owners = slots.owners(used)
        self.atoms = [atom for atom, _, _ in self._owners]

    def value(self, values: Values, xp: Any) -> Any:
        if not self._owners:
            return np.ones(len(self._table))
        parts = [values[atom][..., index] ** power for atom, power, index in self._owners]
        slots = xp.concatenate([parts[0][..., :1] ** 0, *parts], axis=-1)
        return reduce(lambda a, b: a * b, (slots[..., column] for column in self._table.T))


@dataclass(frozen=True, eq=False)
class Linear:
    """An array whose flattened elements are `matrix @ features`.

    A feature is one row of `features`: a column (an element of a latent, or ONE) times some slots.
    """

    shape: tuple[int, ...]
    matrix: csr_array
    features: IntArray

    @classmethod
    def of_columns(cls, columns: IntArray) -> "Linear":
        size = columns.size
        matrix = csr_array((np.ones(size), np.arange(size), np.arange(size + 1)), shape=(size, size))
        return cls(columns.shape, matrix, columns.reshape(-1, 1))

    @classmethod
    def constant(cls, values: Array) -> "Linear":
        size = values.size
        entries = (np.ravel(values).astype(float), np.zeros(size, np.intp), np.arange(size + 1))
        return cls(values.shape, csr_array(entries, shape=(size, 1)), np.array([[ONE]]))

    @classmethod
    def stack(cls, forms: list["Linear"]) -> "Linear":
        """The forms flattened and laid end to end."""
        if len(forms) == 1:
            return cls((prod(forms[0].shape),), forms[0].matrix, forms[0].features)
        matrices, features = _over_common_features(forms)
        return cls((sum(m.shape[0] for m in matrices),), vstack(matrices, format="csr"), features)

    @property
    def columns(self) -> IntArray:
        return self.features[:, 0]

    def compact(self) -> "Linear":
        """Without zero entries and the features that only they use."""
        matrix = self.matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        used = np.bincount(matrix.indices, minlength=matrix.shape[1]) > 0
        return Linear(self.shape, _renumbered(matrix, np.cumsum(used) - 1, int(used.sum())), self.features[used])

    def design(self, columns: int) -> csr_array:
        """The matrix over columns, with every slot taken as one."""
        return _renumbered(self.matrix, self.columns, columns)

    def take(self, index: IntArray) -> "Linear":
        same = index.size == self.matrix.shape[0] and (index.ravel() == np.arange(index.size)).all()
        return Linear(index.shape, self.matrix if same else self.matrix[index.ravel()], self.features)

    def broadcast(self, shape: tuple[int, ...]) -> "Linear":
        return self if shape == self.shape else self.take(np.broadcast_to(positions(self.shape), shape))

    def contract(self, index: IntArray, weights: Array) -> "Linear":
        """The sum over the last axis of `weights * self.flat[index]`."""
        index, weights = np.broadcast_arrays(index, weights)
        _check_size(index.size)
        rows = prod(index.shape[:-1])
        entries = (weights.astype(float).ravel(), index.flatten(), np.arange(rows + 1) * index.shape[-1])
        mixing = csr_array(entries, shape=(rows, self.matrix.shape[0]))
        return Linear(index.shape[:-1], mixing @ self.matrix, self.features)

    def __add__(self, other: "Linear") -> "Linear":
        shape = np.broadcast_shapes(self.shape, other.shape)
        (left, right), features = _over_common_features([self.broadcast(shape), other.broadcast(shape)])
        return Linear(shape, left + right, features)

    def __neg__(self) -> "Linear":
        return Linear(self.shape, -self.matrix, self.features)

    def times(self, coefficient: Array, slots: list[IntArray]) -> "Linear":
        """Each element times its own coefficient and slots."""
        shape = np.broadcast_shapes(self.shape, coefficient.shape)
        matrix = self.broadcast(shape).matrix
        lengths = np.diff(matrix.indptr)

        def per_entry(array: Array) -> Array:
            return np.repeat(np.broadcast_to(array, shape).ravel(), lengths)

        data = matrix.data * (coefficient.item() if coefficient.size == 1 else per_entry(coefficient))
        indices, features = matrix.indices.copy(), self.features
        for slot in slots:
            if slot.size and slot.min() == slot.max():
                features = np.column_stack([features, np.full(len(features), slot.min())])
            else:
                spread = per_entry(slot)
                codes, example = distinct(indices, spread)
                indices, features = codes, np.column_stack([features[indices[example]], spread[example]])
        return Linear(
            shape,
            csr_array((data, indices, matrix.indptr.copy()), (matrix.shape[0], len(features))),
            features,
        )


def _check_size(entries: int) -> None:
    if entries > _MOST_ENTRIES:
        raise Refusal(f"its linear map has more than {_MOST_ENTRIES:,} entries")


def _renumbered(matrix: csr_array, numbers: IntArray, count: int) -> csr_array:
    entries = (matrix.data.copy(), numbers[matrix.indices], matrix.indptr.copy())  # SciPy sorts rows in place
    return csr_array(entries, shape=(matrix.shape[0], count))


def _over_common_features(forms: list[Linear]) -> tuple[list[csr_array], IntArray]:
    edges = np.cumsum([0, *(len(form.features) for form in forms)])
    features = np.full((edges[-1], max(form.features.shape[1] for form in forms)), ONE)
    for form, start in zip(forms, edges, strict=False):
        features[start : start + len(form.features), : form.features.shape[1]] = form.features
    codes, example = distinct(*features.T)
    matrices = [_renumbered(f.matrix, codes[start:], len(example)) for f, start in zip(forms, edges, strict=False)]
    return matrices, features[example]


class Linears:
    """Reads expressions as linear in the sites of `latents`, each of which is given by its own form.

    Raises NotLinear where one of them is used in any other way.
    """

    def __init__(self, products: Products, latents: Mapping[Site, Linear | None]) -> None:
        self.products, self.snapshot = products, products.snapshot
        self.latents = dict(latents)
        self.slots = Slots()
        self._known: dict[Variable, Linear] = {}

    def __call__(self, variable: Variable) -> Linear:
        if variable not in self._known:
            self._known[variable] = self._read(variable)
        return self._known[variable]

    def inside(self, *variables: Variable) -> frozenset[Site]:
        return frozenset(site for site in self.snapshot.sources(*variables) if site in self.latents)

    def times(self, form: Linear, weight: Product) -> Linear:
        slots = [
            index + self.slots.start(atom, power, prod(self.snapshot.shape(atom)))
            for atom, index, power in weight.factors
        ]
        return form.times(weight.coefficient, slots)

    def contract(self, form: Linear, index: IntArray, weight: Product) -> Linear:
        """The sum over the last axis of `weight * form.flat[index]`."""
        if not weight.factors:
            return form.contract(index, weight.coefficient)
        _check_size(prod(np.broadcast_shapes(index.shape, weight.shape)))
        terms = self.times(form.take(index), weight)
        return terms.contract(positions(terms.shape), np.ones(1))

    def _read(self, variable: Variable) -> Linear:
        if isinstance(variable, ops.Constant):
            return Linear.constant(variable.data)
        site = self.snapshot.site_of(variable)
        if site is not None and (form := self.latents.get(site)) is not None:
            return form
        if selected := selection(self.snapshot, variable):
            return Linear.stack([self(source) for source in selected[0]]).take(selected[1])
        if variable.owner and variable.dtype == "float64" and (form := self._combine(variable)):
            return form
        if culprits := self.inside(variable):
            # Name the innermost offender: in sigmoid(exp(x)) that is exp.
            for argument in variable.owner.inputs:
                if self.inside(argument):
                    self(argument)
            raise NotLinear(culprits, ops.operation_name(variable))
        return self.times(Linear.constant(np.ones(())), self.products(variable))

    def _combine(self, variable: Variable) -> Linear | None:
        operation, inputs = ops.operation(variable), variable.owner.inputs
        match operation:
            case scalar.Add():
                return reduce(lambda a, b: a + b, map(self, inputs))
            case scalar.Sub():
                return self(inputs[0]) + -self(inputs[1])
            case scalar.Neg():
                return -self(inputs[0])
            case scalar.Mul():
                carrier = self._carrier(inputs)
                weights = [self.products(v) for i, v in enumerate(inputs) if i != carrier]
                return reduce(self.times, weights, self(inputs[carrier]))
            case scalar.TrueDiv() if not self.inside(inputs[1]):
                return self.times(self(inputs[0]), self.products(inputs[1]) ** -1)
            case ops.Sum():
                index = positions(self.snapshot.shape(inputs[0]))
                axes = range(index.ndim) if operation.axis is None else operation.axis
                index = np.moveaxis(index, list(axes), list(range(-len(axes), 0)))
                kept = index.shape[: index.ndim - len(axes)]
                return self(inputs[0]).contract(index.reshape(*kept, prod(index.shape[len(kept) :])), np.ones(1))
            case ops.Dot():
                return self._matrix_product(inputs)
            case ops.CumOp() if operation.mode == "add":
                return self._probed(variable, [0])
            case ops.SolveBase():
                return self._probed(variable, [1])
        return self._probed(variable, [0, 1]) if isinstance(operation, ops.ASSIGNMENTS) else None

    def _carrier(self, operands: list[Variable]) -> int:
        """Which operand of a product stays linear; the others become its weights."""
        inside = [self.inside(operand) for operand in operands]
        if sum(map(bool, inside)) > 1:  # as in tau * z with both Normal: the larger one can still be linear
            smallest = min(filter(None, inside), key=lambda sites: sum(site.size for site in sites))
            raise NotLinear(smallest, "a product with another Gaussian variable")

        def rank(i: int) -> tuple[bool, bool, int]:
            return (
                bool(inside[i]),
                not isinstance(operands[i], ops.Constant),
                prod(self.snapshot.shape(operands[i])),
            )

        return max(range(len(operands)), key=rank)

    def _matrix_product(self, operands: list[Variable]) -> Linear:
        carrier = self._carrier(operands)
        form = self(operands[carrier])
        # Lay both out as (..., row, column, inner).
        layouts = (lambda a: a[..., :, None, :], lambda a: np.swapaxes(a, -1, -2)[..., None, :, :])
        weight = self.products(operands[1 - carrier]).map(layouts[1 - carrier])
        return self.contract(form, layouts[carrier](positions(form.shape)), weight)

    def _probed(self, variable: Variable, carried: list[int]) -> Linear | None:
        """An op known to be linear in some inputs: its matrix is what it makes of the unit vectors."""
        inputs = list(variable.owner.inputs)
        if not all(isinstance(v, ops.Constant) for i, v in enumerate(inputs) if i not in carried):
            return None
        shapes = [self.snapshot.shape(inputs[i]) for i in carried]
        edges = np.cumsum([0, *map(prod, shapes)])
        _check_size(edges[-1] * max(edges[-1], prod(self.snapshot.shape(variable))))
        form = Linear.stack([self(inputs[i]) for i in carried])
        units, probes = np.eye(edges[-1]), {}
        for i, shape, low, high in zip(carried, shapes, edges, edges[1:], strict=False):
            inputs[i] = inputs[i].type()
            probes[inputs[i]] = units[:, low:high].reshape(-1, *shape)
        [images] = evaluate(variable.owner.clone_with_new_inputs(inputs).outputs, probes)
        return form.contract(np.arange(edges[-1]), np.moveaxis(images, 0, -1))
