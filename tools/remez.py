"""Rounding to a float format, and weighted minimax polynomials by Remez's exchange."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeVar

from mpmath import mp

mp.prec = 200

T = TypeVar("T")
Real = Any
Function = Callable[[Real], Real]


@dataclass(frozen=True)
class Format:
    """An IEEE 754 binary format."""

    name: str
    width: int
    precision: int

    def pick(self, single: T, double: T) -> T:
        """The argument that belongs to this format."""
        return single if self.width == 32 else double

    def ulp(self, x: Real) -> Real:
        """The spacing of this format's numbers at `x`."""
        return mp.ldexp(1, mp.frexp(x)[1] - self.precision)

    def round(self, x: Real) -> Real:
        """The nearest number of this format."""
        return to_multiple(x, self.ulp(x))

    def parts(self, x: Real, count: int) -> list[Real]:
        """Numbers of this format that add up to about `x`, largest first."""
        head = self.round(x)
        return [head, *self.parts(x - head, count - 1)] if count else []

    def positive_parts(self, x: Real, count: int) -> list[Real]:
        """The same, with all but the last rounded down."""
        if count == 1:
            return [self.round(x)]
        head = mp.floor(x / self.ulp(x)) * self.ulp(x)
        return [head, *self.positive_parts(x - head, count - 1)]


FORMATS = (Format("f32", 32, 24), Format("f64", 64, 53))


def to_multiple(x: Real, step: Real) -> Real:
    """The multiple of `step` nearest to `x`."""
    return mp.nint(x / step) * step


def horner(coefficients: list[Real], x: Real) -> Real:
    """A polynomial, lowest power first."""
    total = mp.zero
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def minimax(xs: list[Real], ys: list[Real], ws: list[Real], terms: int) -> list[Real]:
    """The polynomial that minimises the greatest `w * |p(x) - y|`."""
    nodes = [(2 * k + 1) * len(xs) // (2 * terms + 2) for k in range(terms + 1)]
    for _ in range(20):
        rows = [
            [xs[i] ** power for power in range(terms)] + [(-1) ** k / ws[i]]
            for k, i in enumerate(nodes)
        ]
        *coefficients, level = mp.lu_solve(rows, [ys[i] for i in nodes])
        errors = [
            w * (horner(coefficients, x) - y)
            for x, y, w in zip(xs, ys, ws, strict=True)
        ]
        sizes = [abs(error) for error in errors]
        if max(sizes) < 1.01 * abs(level):
            break
        runs = groupby(range(len(xs)), key=[error > 0 for error in errors].__getitem__)
        nodes = [max(run, key=sizes.__getitem__) for _, run in runs]
        while len(nodes) > terms + 1:
            nodes.pop(0 if sizes[nodes[0]] < sizes[nodes[-1]] else -1)
    return list(coefficients)


@dataclass(frozen=True)
class Fit:
    """Rounded coefficients, lowest power first, and their greatest weighted error."""

    coefficients: list[Real]
    error: Real


def fit(
    form: Format,
    terms: int,
    interval: tuple[Real, Real],
    target: Function,
    weight: Function,
    *,
    refit: bool = False,
) -> Fit:
    """Approximates `target` on `interval`.

    With `refit`, which needs an interval that starts at zero, each coefficient makes up
    for the rounding of those before it.
    """
    low, high = map(mp.mpf, interval)
    count = 20 * (terms + 1)
    angles = [(k + mp.mpf(0.5)) / count for k in range(count)]
    xs = [low + (high - low) * (1 - mp.cospi(angle)) / 2 for angle in angles]
    ys = [target(x) for x in xs]
    ws = [abs(weight(x)) for x in xs]
    rounded: list[Real] = []
    while len(rounded) < terms:
        done = len(rounded)
        rest = minimax(
            xs,
            [(y - horner(rounded, x)) / x**done for x, y in zip(xs, ys, strict=True)],
            [w * x**done for x, w in zip(xs, ws, strict=True)],
            terms - done,
        )
        rounded += map(form.round, rest[:1] if refit else rest)
    samples = zip(xs, ys, ws, strict=True)
    return Fit(rounded, max(w * abs(horner(rounded, x) - y) for x, y, w in samples))
