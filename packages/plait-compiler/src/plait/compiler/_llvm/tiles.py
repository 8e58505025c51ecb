"""The arithmetic of a large matrix product, on vectors.

Some columns of the right-hand matrix are copied to a *panel*, which stays in the cache. A *tile* of
the result, a few rows by the panel's width, then stays in registers for the panel's whole depth.
"""

from .._ir import BOOL, F32, INT
from .operations import operation
from .text import Function, Module, Value, literal, suffix_of, type_of

PACK, MULTIPLY = "plait.pack", "plait.multiply"
TILE_ROWS = 6
_HEIGHTS = (2, 4, TILE_ROWS)
_ALIGNMENT = Value("i32", str(F32.itemsize))


def panel_width(module: Module) -> int:
    """The processors that have the widest vectors also have twice the registers."""
    return 2 * module.lanes * (4 if module.lanes == 8 else 2)


def define_tiles(module: Module) -> None:
    """Define `PACK` and `MULTIPLY`."""
    _Writer(module).define_pack()
    _Writer(module).define_multiply()


def _pointers(*names: str) -> list[Value]:
    return [Value("ptr", f"%{name}", F32) for name in names]


def _integers(*names: str) -> list[Value]:
    return [Value("i64", f"%{name}") for name in names]


class _Writer:
    def __init__(self, module: Module) -> None:
        self._out, self._lanes, self._width = (
            Function(module),
            2 * module.lanes,
            panel_width(module),
        )
        self._zero = literal(0, F32, self._lanes)

    def _at(self, start: Value, *terms: tuple[Value | int, Value | int]) -> Value:
        """An address that is further on by some products of an index and a stride."""
        for term in terms:
            index, stride = (x if isinstance(x, Value) else literal(x) for x in term)
            start = self._out.advanced(start, self._out.binary("mul", index, stride), F32.itemsize)
        return start

    def _least(self, a: Value, b: Value) -> Value:
        return operation(self._out, "minimum", [a, b], INT)

    def _mask(self, start: Value, stop: Value) -> Value:
        """The lanes that come before ``stop``, in a vector that begins at ``start``."""
        name = f"llvm.get.active.lane.mask.v{self._lanes}i1.i64"
        return self._out.call(name, literal(True, BOOL, self._lanes), start, stop)

    def _load(self, address: Value, mask: Value | None = None) -> Value:
        if mask is None:
            return self._out.like(self._zero, f"load {self._zero.type}, {address}, align 4")
        name = f"llvm.masked.load.{suffix_of(F32, self._lanes)}.p0"
        return self._out.call(name, self._zero, address, _ALIGNMENT, mask, self._zero)

    def _store(self, address: Value, vector: Value, mask: Value | None = None) -> None:
        if mask is None:
            self._out.do(f"store {vector}, {address}, align 4")
            return
        name = f"llvm.masked.store.{suffix_of(F32, self._lanes)}.p0"
        self._out.call(name, None, vector, address, _ALIGNMENT, mask)

    def _finish(self, name: str, *parameters: Value) -> None:
        self._out.do("ret void")
        self._out.finish(name, f"internal void @{name}({', '.join(map(str, parameters))}) noinline")

    def define_pack(self) -> None:
        """One of the matrix's strides is 1. The panel's last rows and columns may get anything."""
        out, lanes = self._out, self._lanes
        panel, b = _pointers("panel", "b")
        down, across, depth, width = sizes = _integers("down", "across", "depth", "width")
        by_rows = out.binary("icmp eq", across, 1)
        with out.when(by_rows):
            masks = {at: self._mask(literal(at), width) for at in range(0, self._width, lanes)}
            with out.loop(literal(0), depth) as (row, _):
                for at, mask in masks.items():
                    vector = self._load(self._at(b, (row, down), (at, 1)), mask)
                    self._store(self._at(panel, (row, self._width), (at, 1)), vector)
        with (
            out.when(out.binary("xor", by_rows, True)),
            out.loop(literal(0), width, lanes) as (left, _),
            out.loop(literal(0), depth, lanes) as (top, _),
        ):
            last, mask = out.binary("sub", width, 1), self._mask(top, depth)
            columns = [self._least(out.binary("add", left, at), last) for at in range(lanes)]
            square = [self._load(self._at(b, (at, across), (top, 1)), mask) for at in columns]
            corner = self._at(panel, (top, self._width), (left, 1))
            for at, vector in enumerate(self._transposed(square)):
                self._store(self._at(corner, (at, self._width)), vector)
        self._finish(PACK, panel, b, *sizes)

    def _transposed(self, square: list[Value]) -> list[Value]:
        """Each perfect shuffle moves one bit of an element's column into its row."""
        lanes, half = self._lanes, self._lanes // 2
        orders = [
            ", ".join(f"i32 {start + at // 2 + at % 2 * lanes}" for at in range(lanes))
            for start in (0, half)
        ]
        for _ in range(half.bit_length()):
            square = [
                self._out.like(a, f"shufflevector {a}, {b}, <{lanes} x i32> <{order}>")
                for a, b in zip(square[:half], square[half:], strict=True)
                for order in orders
            ]
        return square

    def define_multiply(self) -> None:
        """Store ``sign * a @ panel`` in some rows of ``c``, or with ``adds`` add it to them."""
        out, lanes = self._out, self._lanes
        c, a, panel = pointers = _pointers("c", "a", "panel")
        sizes = _integers("step", "down", "across", "depth", "width", "rows")
        step, down, across, depth, width, rows = sizes
        settings = Value("float", "%sign", F32), Value("i1", "%adds", BOOL)
        vectors = out.binary("sdiv", out.binary("add", width, lanes - 1), lanes)
        with out.loop(literal(0), rows, TILE_ROWS) as (top, _):
            left = self._least(out.binary("sub", rows, top), literal(TILE_ROWS))
            even = out.binary("and", out.binary("add", left, 1), -2)
            places = self._at(c, (top, step)), self._at(a, (top, down)), panel
            for height in _HEIGHTS:
                for count in range(1, self._width // lanes + 1):
                    name = f"plait.tile{height}x{count}"
                    _Writer(out.module)._define_tile(name, height, count, pointers, sizes, settings)
                    fits = (
                        out.binary("icmp eq", even, height),
                        out.binary("icmp eq", vectors, count),
                    )
                    with out.when(out.binary("and", *fits)):
                        out.call(
                            name, None, *places, step, down, across, depth, width, left, *settings
                        )
        self._finish(MULTIPLY, *pointers, *sizes, *settings)

    def _define_tile(
        self,
        name: str,
        height: int,
        count: int,
        pointers: list[Value],
        sizes: list[Value],
        settings: tuple[Value, Value],
    ) -> None:
        """With an odd number of rows, the last is computed twice and stored once."""
        out, lanes = self._out, self._lanes
        (c, a, panel), (step, down, across, depth, width, rows) = pointers, sizes
        sign, adds = settings
        places = [*map(literal, range(height - 1)), out.binary("sub", rows, 1)]
        starts = [self._at(a, (place, down)) for place in places]
        sums = [[out.variable(self._zero) for _ in range(count)] for _ in places]
        fused = f"llvm.fmuladd.{suffix_of(F32, lanes)}"
        with out.loop(literal(0), depth) as (inner, _):
            line = self._at(panel, (inner, self._width))
            right = [self._load(self._at(line, (at, lanes))) for at in range(count)]
            for start, totals in zip(starts, sums, strict=True):
                number = out.value(f"load {type_of(F32)}, {self._at(start, (inner, across))}", F32)
                left = out.splat(number, lanes)
                for total, vector in zip(totals, right, strict=True):
                    out.set(total, out.call(fused, left, left, vector, out.get(total)))
        masks = [*[None] * (count - 1), self._mask(literal((count - 1) * lanes), width)]
        for row, totals in enumerate(sums):
            with out.when(out.binary("icmp sgt", rows, row)):
                for at, (total, mask) in enumerate(zip(totals, masks, strict=True)):
                    address = self._at(c, (row, step), (at, lanes))
                    out.set(total, out.binary("fmul", out.get(total), out.splat(sign, lanes)))
                    with out.when(adds):
                        out.set(
                            total, out.binary("fadd", out.get(total), self._load(address, mask))
                        )
                    self._store(address, out.get(total), mask)
        self._finish(name, *pointers, *sizes, *settings)
