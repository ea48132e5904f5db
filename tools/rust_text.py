"""Prints tables and polynomials as the types of ir/src/maths/float.rs."""

from collections.abc import Callable
from dataclasses import dataclass

from mpmath import mp
from remez import FORMATS, Fit, Format, Real


@dataclass(frozen=True)
class Pieces:
    """A function as `value + t * slope(t)` with `t = x - centre`, piece by piece."""

    limit: Real
    density: Real
    centres: list[Real]
    values: list[Real]
    slopes: list[Fit]


Maker = Callable[[Format], list[Real] | Fit | Pieces]


def literal(form: Format, x: Real) -> str:
    """A short decimal that Rust reads as `x`."""
    texts = (f"{float(x):.{digits}g}" for digits in range(1, 18))
    return repr(float(next(text for text in texts if form.round(mp.mpf(text)) == x)))


def numbers(form: Format, values: list[Real]) -> str:
    """A slice of numbers."""
    return f"&[{', '.join(literal(form, x) for x in values)}]"


def both(items: list[list[Real]]) -> str:
    """A `Numbers`, from a list for each format."""
    single, double = map(numbers, FORMATS, items)
    return f"Numbers {{ f32: {single}, f64: {double} }}"


def piecewise(made: list[Pieces]) -> str:
    """A `Pieces`, from one for each format."""

    def columns(form: Format, pieces: Pieces) -> str:
        rows = [slope.coefficients for slope in pieces.slopes]
        powers = zip(*rows, strict=True)
        return f"&[{', '.join(numbers(form, list(power)) for power in powers)}]"

    limits = ", ".join(repr(float(pieces.limit)) for pieces in made)
    densities = ", ".join(repr(float(pieces.density)) for pieces in made)
    single, double = map(columns, FORMATS, made)
    return (
        f"Pieces {{ limit: Number({limits}), density: Number({densities}),"
        f" centres: {both([pieces.centres for pieces in made])},"
        f" values: {both([pieces.values for pieces in made])},"
        f" slopes_f32: {single}, slopes_f64: {double} }}"
    )


def declaration(maker: Maker) -> str:
    """One Rust constant, with the error of its approximation if it is one."""
    made = [maker(form) for form in FORMATS]
    fits = [x for x in made if isinstance(x, Fit)]
    pieces = [x for x in made if isinstance(x, Pieces)]
    errors = [x.error for x in fits] + [max(s.error for s in x.slopes) for x in pieces]
    text = f"/// {maker.__doc__}\n"
    if errors:
        single, double = (f"2^{float(mp.log(error, 2)):.1f}" for error in errors)
        text += f"/// Relative error: {single} and {double}.\n"
    text += f"pub const {maker.__name__.upper()}: "
    if pieces:
        return f"{text}Pieces = {piecewise(pieces)};\n"
    lists = [x.coefficients for x in fits] + [x for x in made if isinstance(x, list)]
    return f"{text}Numbers = {both(lists)};\n"
