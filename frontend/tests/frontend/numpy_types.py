"""Prints numpy_types.txt: NumPy 2's `result_type` of every three types."""

import itertools

import numpy as np

INTEGERS = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]
NAMES = ["bool", *INTEGERS, "f16", "f32", "f64"]
DTYPES = {n: np.dtype(n if n == "bool" else f"{n[0]}{int(n[1:]) // 8}") for n in NAMES}


def result_type(*names: str) -> str:
    result = np.result_type(*(DTYPES[name] for name in names))
    return next(name for name in NAMES if DTYPES[name] == result)


if __name__ == "__main__":
    print(*NAMES)
    for a, b in itertools.combinations_with_replacement(NAMES, 2):
        print(a, b, *(result_type(a, b, c) for c in NAMES))
