"""The processes that train one model together."""

import functools
import math
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from plait import devices, functors, nn, optimisers

from .buffers import reduce_in_buffers
from .layout import Layout, mismatch
from .nccl import Nccl

Tree = TypeVar("Tree")


class Solo:
    """A world of one process, so that the training loop is written once. See `World`."""

    rank = 0
    size = 1

    def share(self, value: Any) -> Any:
        return value

    def gather(self, value: Any) -> list[Any]:
        return [value]

    def sum(self, values: list[float]) -> list[float]:
        return values

    def broadcast(self, tree: Tree) -> Tree:
        return tree

    def average(self, tree: Tree, weight: float = 1.0) -> Tree:
        return tree

    @contextmanager
    def _guard(self) -> Iterator[None]:
        yield


class World(Solo):
    """The ranks of an MPI job: ``MPI.COMM_WORLD``, or another communicator of mpi4py.

    Every rank must call the same methods in the same order. Once a world exists, an exception
    that nothing catches ends the whole job, which would otherwise wait for that rank for ever.

    Attributes:
        rank: This process's number, from 0.
        size: The number of processes.

    >>> world = World()
    >>> world.rank, world.size
    (0, 1)
    """

    def __init__(self, communicator: Any = None) -> None:
        try:
            from mpi4py import MPI
            from mpi4py.util.pkl5 import Intracomm
        except (ImportError, RuntimeError) as error:
            raise ImportError(
                f"Distributed training needs mpi4py and an MPI library: {error}. Install "
                "mpi4py, and also the package mpich if the machine has no MPI."
            ) from error
        # This kind of communicator takes objects of more than 2 GB.
        self._communicator = Intracomm(MPI.COMM_WORLD if communicator is None else communicator)
        self._in_place = MPI.IN_PLACE
        self._layout: Layout | None = None
        self.rank, self.size = self._communicator.rank, self._communicator.size
        if self.size > 1:
            sys.excepthook = lambda _, error, __: self._abort(error)

    def share(self, value: Any) -> Any:
        """Give every rank the first rank's value, which may be any Python object.

        >>> World().share("run-7")
        'run-7'
        """
        return self._communicator.bcast(value if self.rank == 0 else None)

    def gather(self, value: Any) -> list[Any]:
        """Give every rank the list of all ranks' values, which may be any Python objects.

        >>> World().gather("host-a")
        ['host-a']
        """
        return list(self._communicator.allgather(value))

    def sum(self, values: list[float]) -> list[float]:
        """Add up each of a few numbers over the ranks.

        >>> World().sum([0.5, 32])
        [0.5, 32.0]
        """
        buffer = np.array(values, np.float64)
        self._add(buffer)
        return list(buffer.tolist())

    def broadcast(self, tree: Tree) -> Tree:
        """Make a model, or an optimiser's state, equal to the first rank's, in place.

        >>> World().broadcast({"weight": np.ones(2)})
        {'weight': array([1., 1.])}
        """
        saved: tuple[Any, ...] = ()
        if isinstance(tree, optimisers.State):
            load: Callable[..., Any] = tree.restore
            if self.rank == 0:
                saved = tree.record(), devices.cpu(tree.arrays())
        else:
            load = functools.partial(nn.load_state, tree)
            if self.rank == 0:
                saved = (devices.cpu(nn.state(tree)),)
        saved, fault = self.share(saved), None
        try:
            if self.rank != 0:
                load(*saved)
        except ValueError as error:
            fault = f"Rank {self.rank} has another model or optimiser than rank 0. {error}"
        if faults := [fault for fault in self.gather(fault) if fault]:
            raise ValueError(faults[0])
        return tree

    def average(self, tree: Tree, weight: float = 1.0) -> Tree:
        """Give the mean of a gradient over the ranks, as a new tree.

        ``weight`` is the number of samples behind this rank's gradient, so that uneven shards do
        not skew the mean. A rank with weight 0 adds nothing, even if its gradient is NaN.
        Arrays are matched by path. If the ranks' trees differ, every rank raises a ValueError.

        >>> World().average({"weight": np.ones(2), "bias": None}, weight=32)
        {'weight': array([1., 1.]), 'bias': None}
        """
        flat = functors.flatten(tree)
        leaves = [devices.unwrap(leaf) for leaf in flat.parameters]
        if self._layout is None or not self._layout.fits(flat, leaves):
            self._layout = Layout(flat, leaves)
        layout = self._layout
        # Every rank sees every rank's row, so all of them raise or none does.
        rows = np.empty((self.size, 2))
        self._communicator.Allgather(np.array([weight, layout.digest], np.float64), rows)
        weights, digests = rows.T.tolist()
        if len(set(digests)) > 1:
            raise mismatch(self.gather(layout.entries))
        if not leaves:
            raise TypeError(
                f"average found no float arrays or numbers in a {type(tree).__name__}. Pass the "
                "tree that ad.grad gives, which it does for a tracked model too."
            )
        total = sum(weights)
        if min(weights) < 0 or not 0 < total < math.inf:
            raise ValueError(
                f"The weights must be finite, not negative and not all zero, and got {weights}."
            )
        sums = reduce_in_buffers([leaves[at] for at in layout.order], weight / total, self._add)
        for at, mean in zip(layout.order, sums, strict=True):
            leaves[at] = mean
        means: Tree = flat.with_parameters(leaves)
        return means

    def _add(self, buffer: Any) -> None:
        """Replace a flat array by its sum over the ranks."""
        if isinstance(buffer, np.ndarray):
            self._communicator.Allreduce(self._in_place, buffer)
        elif hasattr(buffer, "__cuda_array_interface__"):
            self._nccl.add(buffer)
        else:
            host = devices.cpu(buffer)
            self._add(host)
            buffer[...] = devices.to(host, devices.device_of(buffer))

    @functools.cached_property
    def _nccl(self) -> Nccl:
        return Nccl(self.rank, self.size, self.share)

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """End the job on any failure, even one that the caller would go on to catch."""
        try:
            yield
        except BaseException as error:
            if self.size > 1:
                self._abort(error)
            raise

    def _abort(self, error: BaseException) -> None:
        report = "".join(traceback.format_exception(error))
        sys.stdout.flush()
        print(f"Rank {self.rank} of {self.size} failed:\n{report}", file=sys.stderr, flush=True)
        time.sleep(0.5)  # The launcher drops the output that it has not yet forwarded.
        self._communicator.Abort(1)


def world_of(distributed: Any) -> Solo:
    if isinstance(distributed, World):
        return distributed
    if not isinstance(distributed, bool):
        raise TypeError(
            f"distributed must be True, False or a World, and got a {type(distributed).__name__}. "
            "For a communicator, pass World(communicator)."
        )
    return World() if distributed else Solo()
