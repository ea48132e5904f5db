// What the generated loops share: lanefuse's types and the operations that C spells otherwise.
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef int8_t i8;
typedef int16_t i16;
typedef int32_t i32;
typedef int64_t i64;
typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef _Float16 f16;
typedef uint16_t bf16;
typedef float f32;
typedef double f64;
typedef uint8_t bool;

static inline f32 from_bf16(bf16 x) {
    u32 bits = (u32)x << 16;
    f32 value;
    memcpy(&value, &bits, 4);
    return value;
}

static inline bf16 to_bf16(f32 x) {
    u32 bits;
    memcpy(&bits, &x, 4);
    return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Rounds to odd first, so that there is one rounding.
static inline bf16 f64_to_bf16(f64 x) {
    u64 bits, low = (1ull << 40) - 1;
    memcpy(&bits, &x, 8);
    bits = (bits | ((bits & low) + low)) & ~low;
    memcpy(&x, &bits, 8);
    return to_bf16((f32)x);
}

// The same first step, for an integer that is too long for an `f64`.
#define LONG_TO_BF16(x) \
    f64_to_bf16((u64)((x) + ((C)-1 < 0 ? 1ll << 52 : 0)) >> 53 ? ((x) | (((x) & 2047) + 2047)) & ~2047ll : (x))

#define MIN(a, b) ((b) < (a) || (b) != (b) ? (b) : (a))
#define MAX(a, b) ((b) > (a) || (b) != (b) ? (b) : (a))
#define WRAPS(rest, b) ((rest) != 0 && ((rest) < 0) != ((b) < 0))
#define IS_MINUS_ONE(b) ((C)-1 < 0 && (b) == (C)-1)
#define QUOTIENT(a, b) ((b) == 0 ? 0 : IS_MINUS_ONE(b) ? -(a) : (a) / (b))
#define REST(a, b) ((b) == 0 || IS_MINUS_ONE(b) ? 0 : (a) % (b))
#define SATURATE(T, least, greatest, x) \
    ((x) != (x) ? 0 : (x) <= (C)(least) ? (least) : (x) >= (C)(greatest) ? (greatest) : (T)(x))

#define POWER(a, b) ({ \
    U power = 1, square = a; \
    for (U bits = b < 0 ? b & 1 : b; bits; bits >>= 1, square *= square) \
        if (bits & 1) power *= square; \
    b < 0 && a != 1 && !IS_MINUS_ONE(a) ? 0 : power; \
})

#define FLOAT_FLOOR_DIVIDE(a, b) ({ \
    C rest = F(fmod)(a, b), near = (a - rest) / b - WRAPS(rest, b), whole = F(floor)(near); \
    b == 0 ? a / b : near == 0 ? F(copysign)(0, a / b) : whole + (near - whole > (C)0.5); \
})

// The `f32` or the `f64` form of a function, as the loop computes in the type `C`.
#define F(name) _Generic((C)0, f32: __builtin_##name##f, default: __builtin_##name)
#define M(name) _Generic((C)0, f32: name##f, default: name)

// glibc declares its vector routines only under -ffast-math, which would change other results.
#define SIMD __attribute__((simd("notinbranch"), const, nothrow))
#define UNARY(name) SIMD f32 name##f(f32); SIMD f64 name(f64);
#define BINARY(name) SIMD f32 name##f(f32, f32); SIMD f64 name(f64, f64);
UNARY(cbrt) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(sinh) UNARY(cosh)
UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(erf) UNARY(erfc)
BINARY(pow) BINARY(atan2) BINARY(hypot)
