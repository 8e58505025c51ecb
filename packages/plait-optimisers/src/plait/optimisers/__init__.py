"""Optimisers for trees of parameters.

`setup` makes an optimiser's state for a model. `step` then changes the state and the model in
place, and `update` returns new ones.
"""

from . import schedules
from ._combine import Optimiser, by_path, chain
from ._control import adjust, freeze, thaw
from ._destructure import destructure
from ._rows import Rows
from ._rule import Rule, Sparse
from ._rules.adam import AdaBelief, Adam, AdaMax, AdamW, AMSGrad, NAdam, OAdam, RAdam
from ._rules.adaptive import AdaDelta, AdaGrad, RMSProp
from ._rules.descent import Descent, Lion, Momentum, Nesterov, Rprop
from ._rules.gradients import Accumulate, ClipNorm, ClipValue, SignDecay, SkipNonFinite, WeightDecay
from ._rules.muon import Muon
from ._rules.sparse import SparseAdaGrad, SparseAdam, SparseDescent
from ._rules.weights import MasterWeights, MovingAverage, averaged
from ._state import State, setup
from ._step import queue_step, step, update

__all__ = [
    "AMSGrad",
    "Accumulate",
    "AdaBelief",
    "AdaDelta",
    "AdaGrad",
    "AdaMax",
    "Adam",
    "AdamW",
    "ClipNorm",
    "ClipValue",
    "Descent",
    "Lion",
    "MasterWeights",
    "Momentum",
    "MovingAverage",
    "Muon",
    "NAdam",
    "Nesterov",
    "OAdam",
    "Optimiser",
    "RAdam",
    "RMSProp",
    "Rows",
    "Rprop",
    "Rule",
    "SignDecay",
    "SkipNonFinite",
    "Sparse",
    "SparseAdaGrad",
    "SparseAdam",
    "SparseDescent",
    "State",
    "WeightDecay",
    "adjust",
    "averaged",
    "by_path",
    "chain",
    "destructure",
    "freeze",
    "queue_step",
    "schedules",
    "setup",
    "step",
    "thaw",
    "update",
]
