"""What every family answers, derived from its law and its statistic."""

import os
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from conjugate import storage
from conjugate.beliefs import Belief, UnknownLabelError
from conjugate.data import datatree, element_labels, listed, summary_table
from conjugate.data.parameters import aligned, labelled, numbers
from conjugate.data.rules import Rule
from conjugate.distributions import Elementwise, check_draws
from conjugate.errors import InputError
from conjugate.numerics import Array, Seed

from . import display

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


class Family(Belief):
    """A conjugate family. One immutable object holds the current belief; `update` returns the next.

    A family names its `variables`, each with its dimensions, and implements `update`, `read`, `statistic` and
    `predictive`. With several variables, the methods of its law take and give tuples in that order. In a
    grouped posterior the groups are the first axis of every value.
    """

    _variables: Mapping[str, tuple[str, ...]]
    _scores: Any = None

    @property
    def variables(self) -> Mapping[str, tuple[str, ...]]:
        """The name of each variable, and of its dimensions within one group."""
        return self._variables

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        """The dimensions of each variable, with "group" first if there are groups."""
        return {name: dims if self.groups is None else ("group", *dims) for name, dims in self.variables.items()}

    @property
    def coords(self) -> dict[str, Sequence[Hashable]]:
        """The labels along each dimension."""
        own: dict[str, Sequence[Hashable]] = {
            dim: self.labels or range(self._width) for dims in self.variables.values() for dim in dims
        }
        return own if self.groups is None else {"group": self.groups, **own}

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """The current value of each hyperparameter."""
        return {name: getattr(self, name) for name in Hyperparameter.names(type(self))}

    def __getitem__(self, name: str) -> Elementwise:
        """The exact marginal of a variable, elementwise."""
        if name not in self.variables:
            raise UnknownLabelError(f"There is no variable {name!r}; expected one of {listed(self.variables)}.")
        marginal: Elementwise = self._named(self.law.marginal())[name]
        return marginal

    def map(self) -> dict[str, Any]:
        """The joint mode, or `NoUniqueModeError`."""
        with self._naming_group():
            return _plain(self._named(self.law.mode()))

    def mle(self) -> dict[str, Any]:
        """The maximum-likelihood estimate, or `NoUniqueModeError`."""
        return self._estimate()

    def logpdf(self, **values: Any) -> Array:
        """The joint log density, summed over groups. Values may have further leading axes."""
        return self._over_groups(self.law.logpdf(*self._point(values)))

    def log_likelihood(self, **values: Any) -> Array:
        """The log likelihood of the data seen so far, summed over groups."""
        statistic = (self.data or self.no_data()).statistic
        with np.errstate(invalid="ignore", divide="ignore"):
            return self._over_groups(self._log_likelihood(statistic, *self._point(values)))

    def sample(self, draws: int = 1000, random_seed: Seed = None) -> dict[str, Array]:
        """Joint, independent draws; the first axis is the draw."""
        return self._named(self.law.sample(draws, random_seed))

    def to_datatree(self, draws: int = 1000, chains: int = 4, random_seed: Seed = None) -> "xr.DataTree":
        """Independent draws in the form that ArviZ takes, with labels as coords."""
        check_draws(draws, 1)
        check_draws(chains, 1, "chains")
        flat = self.sample(draws * chains, random_seed)
        shaped = {name: values.reshape(chains, draws, *values.shape[1:]) for name, values in flat.items()}
        attrs = {"method": "exact", **({"log_evidence": self.log_evidence} if self.proper else {})}
        return datatree(shaped, self.dims, self.coords, attrs)

    def element_labels(self, name: str) -> list[str]:
        """The flat labels of a variable's elements, such as "theta[a]"."""
        coords = self.coords
        return element_labels(name, [coords[dim] for dim in self.dims[name]])

    def summary(self, ci_prob: float | None = None, ci_kind: str = "eti") -> "pd.DataFrame":
        """Exact mean, sd and interval (89% by default; `ci_kind` is "eti" or "hdi") of every element."""
        labels = {name: self.element_labels(name) for name in self.variables}
        return summary_table(self._named(self.law.marginal()), labels, ci_prob, ci_kind)

    @classmethod
    def fit_prior(cls, x: Any = None, /, **arguments: Any) -> Self:
        """The prior that the data choose. Takes the arguments of `update` and of `selection.fit_prior`."""
        from .selection import fit_prior

        prior: Self = fit_prior(cls, x, **arguments)
        return prior

    @property
    def scores(self) -> "pd.DataFrame | None":
        """For a prior from `fit_prior`, the score of each candidate."""
        return None if self._scores is None else self._scores()

    def plot(
        self,
        kind: str | None = None,
        var_name: str | None = None,
        *,
        ax: Any = None,
        ci_prob: float | None = None,
        columns: Sequence[Hashable] | None = None,
        data: Any = None,
    ) -> Any:
        """Draw the exact posterior, and return the Axes (an array of them for several panels).

        Parameters
        ----------
        kind : {"density", "simplex", "ellipses", "forest"}, optional
            By default the one that suits the family, its size and its groups.
        var_name : str, optional
            One variable, or one row of `summary()`.
        ax : Axes, or one for each panel, optional
        ci_prob : float, optional
            The mass of intervals and regions, 0.89 by default.
        columns, data : optional
            For "ellipses": which two columns, and rows to draw as points.
        """
        from .plotting import plot

        return plot(self, kind, var_name, ax, ci_prob, columns, data)

    def plot_updates(
        self,
        x: Any = None,
        /,
        *,
        var_name: str | None = None,
        ax: Any = None,
        ci_prob: float | None = None,
        **arguments: Any,
    ) -> Any:
        """Draw the posterior and the MLE as rows accumulate. `x` and `arguments` are those of `update`."""
        from .plotting import plot_updates

        return plot_updates(self, {self.data_argument: x, **arguments}, var_name, ax, ci_prob)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the prior and the statistics to a versioned JSON file, which `conjugate.load` reads."""
        storage.save(self, path)

    def __repr__(self) -> str:
        return display.headline(self)

    def __str__(self) -> str:
        return display.text(self)

    def _repr_html_(self) -> str:
        return display.html(self)

    @property
    def _width(self) -> int:
        """The number of categories, columns or coefficients."""
        return int(self._distribution.mu.shape[-1])

    def _mle(self, statistic: Any) -> Any:
        return statistic.mle()

    def _log_likelihood(self, statistic: Any, *values: Array) -> Array:
        return statistic.log_likelihood(*values)

    def _estimate(self, **options: Any) -> dict[str, Any]:
        with self._naming_group():
            return _plain(self._named(self._mle((self.data or self.no_data()).statistic, **options)))

    def _named(self, parts: Any) -> dict[str, Any]:
        return dict(zip(self.variables, parts if len(self.variables) > 1 else [parts], strict=True))

    def _over_groups(self, values: Array) -> Array:
        return np.asarray(values)[()] if self.groups is None else np.sum(values, axis=-1)

    def _point(self, values: Mapping[str, Any]) -> list[Array]:
        if values.keys() != self.variables.keys():
            raise InputError(f"Expected a value for each of {listed(self.variables)}; got {listed(values) or 'none'}.")
        point = []
        for name, dims in self.variables.items():
            value = np.asarray(aligned(name, values[name], self.labels if dims else self.groups, len(dims)), float)
            if dims and value.shape[-len(dims) :] != (shape := (self._width,) * len(dims)):
                raise InputError(f"`{name}` must end in the shape {shape}; its shape is {value.shape}.")
            point.append(value)
        return point

    def _setting(self, name: str, value: Any, rule: Rule) -> Array:
        """An argument of `predictive`: one number, or one for each group, matched by any labels it has."""
        setting = numbers(name, aligned(name, labelled(name, value), self.groups), rule)
        if self.groups is not None and setting.shape[-1:] not in ((), (1,), (len(self.groups),)):
            raise InputError(f"`{name}` must be one number, or one for each of the {len(self.groups)} groups.")
        return setting


class Hyperparameter:
    """A read-only attribute: a parameter of the law, or what `derive` makes of the law."""

    def __init__(self, derive: Any = None) -> None:
        self._derive = derive

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, family: Family | None, owner: type | None = None) -> Any:
        if family is None:
            return self
        if self._derive is None:
            return _copy(getattr(family._distribution, self._name))
        given = family.recipe[1].get(self._name) if family.data is None else None
        return _copy(self._derive(family._distribution) if given is None else given)

    @classmethod
    def names(cls, family: type) -> list[str]:
        """The hyperparameters of a family, in the order of their declaration."""
        return [name for base in family.__mro__[::-1] for name, item in vars(base).items() if isinstance(item, cls)]


def with_labels(values: Array, labels: Sequence[Hashable] | None) -> Any:
    """A vector in the form in which a constructor takes it back, labels and all."""
    return values if labels is None else dict(zip(labels, values.tolist(), strict=True))


def _copy(value: Array) -> Any:
    return np.array(value) if np.ndim(value) else float(value)


def _plain(values: Mapping[str, Array]) -> dict[str, Any]:
    return {name: _copy(value) for name, value in values.items()}
