"""PyMC's and PyTensor's internal names. A new release of either is met here and nowhere else."""

import pytensor.scalar as scalar
from pymc import distributions
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_constants, find_observations
from pymc.data import MinibatchOp
from pymc.distributions.censored import CensoredRV
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.custom import CustomDistRV
from pymc.distributions.discrete import DiscreteUniformRV
from pymc.distributions.distribution import PartialObservedRV
from pymc.distributions.multivariate import WishartRV
from pymc.distributions.transforms import CholeskyCovPacked, LogExpM1, _default_transform
from pymc.logprob.transforms import IntervalTransform, LogOddsTransform, LogTransform
from pymc.logprob.utils import CheckParameterValue
from pymc.model.core import BaseModel
from pymc.pytensorf import constant_fold
from pymc.util import get_random_generator
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, extra_ops, subtensor
from pytensor.tensor.basic import AllocEmpty, Join, MakeVector, ScalarFromTensor, TensorFromScalar
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.einsum import Einsum
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.inverse import MatrixInverse
from pytensor.tensor.linalg.solvers.core import SolveBase
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.random import basic as random
from pytensor.tensor.random.op import RandomVariable, RNGConsumerOp
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor
from pytensor.tensor.type import TensorType
from pytensor.tensor.utils import import_func_from_string

from .inverse_wishart import InverseWishartRV, WhiteningTransform

__all__ = [
    "AdvancedSubtensor",
    "AllocEmpty",
    "Apply",
    "BaseModel",
    "Blockwise",
    "CAReduce",
    "CensoredRV",
    "CheckAndRaise",
    "CheckParameterValue",
    "Cholesky", "CholeskyCovPacked",
    "Constant",
    "CumOp",
    "CustomDistRV",
    "DimShuffle",
    "DiscreteUniformRV",
    "Dot",
    "Einsum",
    "Elemwise",
    "FlatRV",
    "HalfFlatRV",
    "HasInnerGraph",
    "IntervalTransform",
    "InverseWishartRV",
    "Join",
    "LogExpM1",
    "LogOddsTransform",
    "LogTransform",
    "MakeVector",
    "MatrixInverse",
    "MinibatchOp",
    "MinibatchRandomVariable",
    "OpFromGraph",
    "PartialObservedRV",
    "RNGConsumerOp",
    "RandomVariable",
    "ScalarFromTensor",
    "Shape",
    "Shape_i",
    "SharedVariable",
    "SolveBase",
    "SolveTriangular",
    "Sum",
    "TensorFromScalar",
    "TensorType",
    "Variable",
    "ViewOp",
    "WhiteningTransform",
    "WishartRV",
    "_default_transform",
    "constant_fold",
    "coords_and_dims_for_inferencedata",
    "distributions",
    "find_constants",
    "find_observations",
    "get_random_generator",
    "import_func_from_string",
    "random",
    "scalar",
]  # fmt: skip

# Ops whose output is a selection of the elements of their first input.
SELECTIONS = (
    DimShuffle,
    basic.Alloc,
    basic.ExtractDiag,
    basic.Split,
    extra_ops.Repeat,
    JoinDims,
    SplitDims,
    Reshape,
    SpecifyShape,
    subtensor.AdvancedSubtensor,
    subtensor.Subtensor,
)
OF_VARYING_SHAPE = (basic.ARange, basic.Nonzero, extra_ops.Unique)
ASSIGNMENTS = (subtensor.AdvancedIncSubtensor, subtensor.IncSubtensor)


def operation(variable: Variable) -> object:
    """What computes `variable`, without the wrapper that broadcasts it; None for an input."""
    op = variable.owner.op if variable.owner else None
    if isinstance(op, Elemwise):
        return op.scalar_op
    return op.core_op if isinstance(op, Blockwise) else op


def operation_name(variable: Variable) -> str:
    """The operation behind `variable`, as an analyst would call it."""
    name = type(operation(variable)).__name__.lower()
    spoken = {
        "add": "a sum",
        "sub": "a difference",
        "mul": "a product",
        "truediv": "a division",
        "dot": "a matrix product",
        "pow": "a power",
        "sqr": "a square",
        "sigmoid": "sigmoid (a logit link)",
        "exp": "exp (a log link)",
        "advancedsubtensor": "indexing",
        "subtensor": "indexing",
        "makevector": "stack",
        "join": "concatenate",
    }
    return spoken.get(name, name)
