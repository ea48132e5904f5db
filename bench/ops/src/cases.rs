//! What is timed: each operation in lanefuse's language and in C.

use lanefuse::Type;

/// An operation's name, its source, and its C on integers and on floats, or "" if it has none.
/// In C, the operands have the type `C`; `U` and `S` are the unsigned and signed types of `BITS`.
type Row = [&'static str; 4];

#[rustfmt::skip]
const EXACT: &[Row] = &[
    ["add", "a + b", "a + b", "a + b"],
    ["subtract", "a - b", "a - b", "a - b"],
    ["multiply", "a * b", "a * b", "a * b"],
    ["divide", "DIVIDE(a, b)", "QUOTIENT(a, b)", "a / b"],
    ["fmod", "fmod(a, b)", "REST(a, b)", "F(fmod)(a, b)"],
    ["floor_divide", "a // b", "QUOTIENT(a, b) - WRAPS(REST(a, b), b)", "FLOAT_FLOOR_DIVIDE(a, b)"],
    ["remainder", "a % b", "REST(a, b) + (WRAPS(REST(a, b), b) ? b : 0)",
        "({ C rest = F(fmod)(a, b); WRAPS(rest, b) ? rest + b : F(copysign)(rest, b); })"],
    ["divide_by_7", "DIVIDE(a, 7)", "a / 7", "a / 7"],
    ["remainder_by_7", "a % 7", "a % 7 + (a % 7 < 0 ? 7 : 0)", ""],
    ["power", "pow(a, b)", "POWER(a, b)", ""],
    ["negative", "-a", "-a", "-a"],
    ["abs", "abs(a)", "a < 0 ? -a : a", "F(fabs)(a)"],
    ["sign", "sign(a)", "(a > 0) - (a < 0)", "a > 0 ? 1 : a < 0 ? -1 : F(fabs)(a)"],
    ["square", "square(a)", "a * a", "a * a"],
    ["fma", "fma(a, b, c)", "a * b + c", "F(fma)(a, b, c)"],
    ["min", "min(a, b)", "b < a ? b : a", "MIN(a, b)"],
    ["max", "max(a, b)", "b > a ? b : a", "MAX(a, b)"],
    ["clamp", "clamp(a, b, c)", "({ C x = b > a ? b : a; c < x ? c : x; })", "MIN(MAX(a, b), c)"],
    ["relu", "relu(a)", "a < 0 ? 0 : a", "a < 0 ? 0 : a"],
    ["where", "where(a > 1, b, c)", "a > 1 ? b : c", "a > 1 ? b : c"],
    ["copysign", "copysign(a, b)", "", "F(copysign)(a, b)"],
    ["sqrt", "sqrt(abs(a))", "", "F(sqrt)(F(fabs)(a))"],
    ["inverse", "INVERSE(a)", "", "1 / a"],
    ["equal", "a == b", "a == b", "a == b"],
    ["not_equal", "a != b", "a != b", "a != b"],
    ["less", "a < b", "a < b", "a < b"],
    ["less_equal", "a <= b", "a <= b", "a <= b"],
    ["greater", "a > b", "a > b", "a > b"],
    ["greater_equal", "a >= b", "a >= b", "a >= b"],
    ["logical_and", "LOGICAL_AND(a, b)", "(a != 0) & (b != 0)", "(a != 0) & (b != 0)"],
    ["logical_or", "LOGICAL_OR(a, b)", "(a != 0) | (b != 0)", "(a != 0) | (b != 0)"],
    ["logical_not", "LOGICAL_NOT(a)", "a == 0", "a == 0"],
    ["is_nan", "is_nan(a)", "", "a != a"],
    ["is_inf", "is_inf(a)", "", "F(fabs)(a) == F(inf)()"],
    ["is_finite", "is_finite(a)", "", "F(fabs)(a) < F(inf)()"],
    ["bitwise_and", "a & b", "a & b", ""],
    ["bitwise_or", "a | b", "a | b", ""],
    ["bitwise_xor", "a ^ b", "a ^ b", ""],
    ["bitwise_xnor", "BITWISE_XNOR(a, b)", "~(a ^ b)", ""],
    ["bitwise_not", "~a", "~a", ""],
    ["shift_left", "a << b", "(U)b < BITS ? (U)a << b : 0", ""],
    ["shift_right", "SHIFT_RIGHT(a, b)", "(U)b < BITS ? (U)a >> b : 0", ""],
    ["shift_right_signed", "SHIFT_RIGHT_SIGN_EXTEND(a, b)", "(S)a >> ((U)b < BITS ? b : BITS - 1)", ""],
    ["shift_right_by_3", "a >> 3", "a >> 3", ""],
    ["popcount", "popcount(a)", "BITS == 64 ? __builtin_popcountll(a) : __builtin_popcount((U)a)", ""],
    ["leading_zeros", "leading_zeros(a)",
        "a == 0 ? BITS : BITS == 64 ? __builtin_clzll(a) : __builtin_clz((U)a) + BITS - 32", ""],
    ["floor", "floor(a)", "", "F(floor)(a)"],
    ["ceil", "ceil(a)", "", "F(ceil)(a)"],
    ["trunc", "trunc(a)", "", "F(trunc)(a)"],
    ["round", "round(a)", "", "F(nearbyint)(a)"],
    ["round_away", "round_away(a)", "", "F(round)(a)"],
];

/// The operations that bools keep their type under, or that give bools.
const ON_BOOLS: &[&str] = &[
    "min",
    "max",
    "equal",
    "not_equal",
    "less",
    "less_equal",
    "greater",
    "greater_equal",
    "logical_and",
    "logical_or",
    "logical_not",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
];

/// The functions of C's library, with their operand counts and the range of their inputs.
#[rustfmt::skip]
const LIBRARY: &[(&str, usize, (f64, f64))] = &[
    ("exp", 1, (-10.0, 10.0)), ("exp2", 1, (-10.0, 10.0)), ("expm1", 1, (-10.0, 10.0)),
    ("log", 1, (0.01, 100.0)), ("log2", 1, (0.01, 100.0)), ("log10", 1, (0.01, 100.0)),
    ("log1p", 1, (-0.9, 100.0)), ("sin", 1, (-10.0, 10.0)), ("cos", 1, (-10.0, 10.0)),
    ("tan", 1, (-10.0, 10.0)), ("asin", 1, (-1.0, 1.0)), ("acos", 1, (-1.0, 1.0)),
    ("atan", 1, (-10.0, 10.0)), ("sinh", 1, (-5.0, 5.0)), ("cosh", 1, (-5.0, 5.0)),
    ("tanh", 1, (-5.0, 5.0)), ("asinh", 1, (-10.0, 10.0)), ("acosh", 1, (1.0, 100.0)),
    ("atanh", 1, (-0.99, 0.99)), ("erf", 1, (-4.0, 4.0)), ("erfc", 1, (-4.0, 4.0)),
    ("cbrt", 1, (-100.0, 100.0)), ("pow", 2, (0.1, 5.0)), ("atan2", 2, (-10.0, 10.0)),
    ("hypot", 2, (-10.0, 10.0)),
];

/// Approximated functions that C composes from others.
const COMPOSED: &[(&str, &str)] = &[
    ("rsqrt", "1 / F(sqrt)(a)"),
    ("sigmoid", "1 / (1 + M(exp)(-a))"),
    ("silu", "a / (1 + M(exp)(-a))"),
    ("softplus", "(a > 0 ? a : 0) + M(log1p)(M(exp)(-F(fabs)(a)))"),
    ("gelu_erf", "a / 2 * (1 + M(erf)(a * (C)0.7071067811865476))"),
    ("gelu_tanh", "a / 2 * (1 + M(tanh)((C)0.7978845608028654 * (a + (C)0.044715 * a * a * a)))"),
];

/// One operation on one type.
pub struct Case {
    pub name: String,
    pub source: String,
    pub ty: Type,
    /// The value in C, before it is stored.
    pub c: String,
    /// Whether C must give the same bits.
    pub is_exact: bool,
    /// The operand count of the vector libraries' routine of this name, if they have one.
    pub routine: Option<usize>,
    /// The bounds of the first operand and of the others.
    pub inputs: [(f64, f64); 2],
}

fn exact(name: &str, source: &str, ty: Type, c: &str) -> Case {
    let all =
        if ty.is_float() { (-200.0, 200.0) } else { (ty.limits().0 as f64, ty.limits().1 as f64) };
    let others = match name {
        _ if ty.is_float() => all,
        "power" => (0.0, 9.0),
        "divide" | "fmod" | "floor_divide" | "remainder" => (-32767.0, 32767.0),
        _ if name.starts_with("shift") => (0.0, ty.bits().into()),
        _ => all,
    };
    let inputs = [all, (others.0.max(all.0), others.1.min(all.1))];
    let (name, source, c) = (name.into(), source.into(), c.into());
    Case { name, source, ty, c, is_exact: true, routine: None, inputs }
}

fn cast(from: Type, to: Type) -> Case {
    let c = match to {
        Type::Bool => "a != 0".into(),
        _ if from.is_float() && to.is_integer() => {
            let [least, greatest] = [to.limits().0, to.limits().1].map(|limit| limit as u64);
            format!("SATURATE({to}, ({to}){least}ull, ({to}){greatest}ull, a)")
        }
        _ => "a".into(),
    };
    exact(&format!("cast_{to}"), &format!("{to}(a)"), from, &c)
}

/// Every case, by operation.
pub fn all() -> Vec<Case> {
    let mut cases = Vec::new();
    for &[name, source, integers, floats] in EXACT {
        for ty in Type::ALL.into_iter().filter(|&ty| ty != Type::Bool || ON_BOOLS.contains(&name)) {
            let c = if ty.is_float() { floats } else { integers };
            cases.extend((!c.is_empty()).then(|| exact(name, source, ty, c)));
        }
    }
    for to in Type::ALL {
        cases.extend(Type::ALL.into_iter().filter(|&from| from != to).map(|from| cast(from, to)));
    }
    let floats = || Type::ALL.into_iter().filter(|ty| ty.is_float());
    let approximate = |case: Case, inputs| Case { is_exact: false, inputs: [inputs; 2], ..case };
    for &(name, arity, inputs) in LIBRARY {
        let operands = ["(a)", "(a, b)"][arity - 1];
        cases.extend(floats().map(|ty| {
            let case =
                exact(name, &format!("{name}{operands}"), ty, &format!("M({name}){operands}"));
            Case { routine: (!ty.is_half()).then_some(arity), ..approximate(case, inputs) }
        }));
    }
    for &(name, c) in COMPOSED {
        let inputs = if name == "rsqrt" { (0.01, 100.0) } else { (-5.0, 5.0) };
        cases.extend(
            floats().map(|ty| approximate(exact(name, &format!("{name}(a)"), ty, c), inputs)),
        );
    }
    cases
}

impl Case {
    /// The name of the C function.
    pub fn symbol(&self) -> String {
        format!("{}_of_{}", self.name, self.ty)
    }

    /// A C function that fills an array of `result` from three arrays.
    pub fn function(&self, result: Type) -> String {
        let (ty, value) = (self.ty, &self.c);
        let computed = if ty.is_half() { Type::F32 } else { ty };
        let load = match ty {
            Type::BF16 => "from_bf16",
            Type::Bool => "!!",
            _ => "",
        };
        let store = match result {
            Type::BF16 if computed == Type::F32 || computed.bytes() < 4 => "to_bf16",
            Type::BF16 if matches!(ty, Type::I64 | Type::U64) => "LONG_TO_BF16",
            Type::BF16 => "f64_to_bf16",
            _ => "",
        };
        format!(
            "void {symbol}(const {ty} *restrict as, const {ty} *restrict bs, const {ty} *restrict cs,
                    {result} *restrict y, size_t n) {{
                typedef {computed} C; typedef {unsigned} U; typedef {signed} S; enum {{ BITS = {bits} }};
                for (size_t i = 0; i < n; i++) {{
                    C a = {load}(as[i]), b = {load}(bs[i]), c = {load}(cs[i]);
                    y[i] = {store}({value});
                }}
            }}\n",
            symbol = self.symbol(),
            unsigned = ty.unsigned(),
            signed = ty.signed(),
            bits = ty.bits(),
        )
    }
}
