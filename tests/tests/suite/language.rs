//! The language, rule by rule and end to end, on the interpreter and on this CPU.
//!
//! Values are written as in docs/language.md: `2.5`, `7u8`, `f32[[1, 2]]`, and `f32(1)` for 0-d.

use lanefuse::{Access, Array, Error, Kernel, Number, Scalar, Target, Type};

enum Given {
    Number(Number),
    Array(Array),
}

fn given(text: &str) -> Given {
    let Some(start) = text.find(['[', '(']) else { return Given::Number(text.parse().unwrap()) };
    let ty: Type = text[..start].parse().unwrap();
    let words = text[start..].split(['[', ']', '(', ')', ',', ' ']).filter(|word| !word.is_empty());
    let elements: Vec<Scalar> =
        words.map(|word| word.parse::<Number>().unwrap().value.cast(ty)).collect();
    let shape = match text.matches('[').count() {
        0 => vec![],
        1 => vec![elements.len()],
        lists => vec![lists - 1, elements.len() / (lists - 1)],
    };
    Given::Array(Array::from_scalars(ty, &shape, &elements).unwrap())
}

fn nested(shape: &[usize], elements: &mut impl Iterator<Item = Scalar>) -> String {
    let Some((&extent, inner)) = shape.split_first() else {
        return elements.next().unwrap().to_string();
    };
    format!("[{}]", (0..extent).map(|_| nested(inner, elements)).collect::<Vec<_>>().join(", "))
}

fn shown(array: &Array) -> String {
    let values = nested(array.shape(), &mut array.iter());
    if array.shape().is_empty() {
        format!("{}({values})", array.ty())
    } else {
        format!("{}{values}", array.ty())
    }
}

/// Each output by name, as in `y = f32[1.0]; z = i64(2)`.
fn run_on(target: Target, source: &str, arguments: &str) -> Result<String, Error> {
    let kernel = Kernel::parse(source)?;
    let pairs = arguments.split("; ").filter_map(|pair| pair.split_once(" = "));
    let mut arguments: Vec<_> = pairs.map(|(name, value)| (name, given(value))).collect();
    let mut call = kernel.call().target(target);
    for (name, value) in &mut arguments {
        let operands = kernel.definition().operands();
        let access =
            operands.iter().find(|operand| operand.name == *name).map(|operand| operand.access);
        call = match (value, access) {
            (Given::Array(shape), _) if *name == "--shape" => {
                call.shape(&shape.iter().map(|extent| extent.bits() as usize).collect::<Vec<_>>())
            }
            (Given::Array(array), Some(Access::Update)) => call.inout(name, array.view_mut()),
            (Given::Array(array), Some(Access::Write)) => call.output(name, array.view_mut()),
            (Given::Array(array), _) => call.input(name, array.view()),
            (Given::Number(number), _) => call.input(name, *number),
        };
    }
    let fresh = call.run()?;
    let results = kernel.outputs().into_iter().map(|name| {
        let array = match arguments.iter().find(|(given, _)| *given == name) {
            Some((_, Given::Array(buffer))) => buffer,
            _ => fresh.get(name).unwrap(),
        };
        format!("{name} = {}", shown(array))
    });
    Ok(results.collect::<Vec<_>>().join("; "))
}

/// The outputs, which both targets must agree on; a lone `out` goes without its name.
fn run(source: &str, arguments: &str) -> Result<String, Error> {
    let reference = run_on(Target::Interp, source, arguments);
    assert_eq!(run_on(Target::Native, source, arguments), reference, "{source} given {arguments}");
    reference.map(|outputs| outputs.trim_start_matches("out = ").to_owned())
}

#[track_caller]
pub fn gives(source: &str, arguments: &str, expected: &str) {
    assert_eq!(run(source, arguments).unwrap(), expected, "{source} given {arguments}");
}

#[track_caller]
pub fn same(source: &str, other: &str, arguments: &str) {
    gives(source, arguments, &run(other, arguments).unwrap());
}

#[track_caller]
pub fn refused(source: &str, arguments: &str, reason: &str) {
    let report = run(source, arguments).unwrap_err().to_string();
    assert!(report.contains(reason), "{report}");
}

#[test]
fn the_manual_is_true() {
    let manual = include_str!("../../../docs/language.md");
    let examples: Vec<_> =
        manual.split("```fuse").skip(1).flat_map(|rest| rest.split("```").next()).collect();
    assert!(examples.len() > 10);
    for source in examples {
        let comment = |start| source.lines().find_map(|line| line.strip_prefix(start));
        let expected = comment("# gives ").unwrap().trim_start_matches("out = ");
        gives(source, comment("# given ").unwrap_or(""), expected);
    }
}

#[test]
fn statements_act_in_order() {
    gives("let t = a; a = b; b = t", "a = u8[1, 2]; b = u8[3, 4]", "a = u8[3, 4]; b = u8[1, 2]");
    gives("x = x - mean(x); x = x * 2", "x = f32[1, 2, 6]", "x = f32[-4.0, -2.0, 6.0]");
    gives("x = x / max(x, axis=0)", "x = f32[[2, 8], [4, 2]]", "x = f32[[0.5, 1.0], [1.0, 0.25]]");
    gives("y = x + 1; z = y - x", "x = f16[2048]", "y = f16[2048.0]; z = f16[0.0]");
    gives("y = 1; z = sum(y)", "y = u8[0, 0, 0]", "y = u8[1, 1, 1]; z = u64(3)");
    gives("fn twice(v) = v - v; twice(uniform(1))", "--shape = u8[2]", "f32[0.0, 0.0]");
    gives("sin(sin) + é + pi * 0", "sin = f32[0]; é = 1", "f32[1.0]");
    refused("a + 1", "a = 1; b = 2", "no input `b`");
}

#[test]
fn outputs_keep_their_type_and_shape() {
    gives("x", "x = u8[1, 2]; out = f32[[0, 0], [0, 0]]", "f32[[1.0, 2.0], [1.0, 2.0]]");
    gives("sum(x, axis=1)", "x = u8[[1, 2], [3, 4]]; out = u64[0, 0]", "u64[3, 7]");
    refused("x = x / 2", "x = i16[1]", "i16(...)");
    refused("x", "x = f64[1]; out = f32[0]", "f32(...)");
    refused("x = x + y", "x = u8[1]; y = u8[1, 2]", "has shape [1]");
}

#[test]
fn declared_dimensions_of_one() {
    let source = "kernel k(x: f32[r, c]) -> (y: f32[r], z: f32[c]) { y = sum(x, axis=1) / c; z = max(x, axis=0) }";
    gives(source, "x = f32[[1, 3]]", "y = f32[2.0]; z = f32[1.0, 3.0]");
    gives(source, "x = f32[[1], [3]]", "y = f32[1.0, 3.0]; z = f32[3.0]");
}

#[test]
fn operators_bind_as_listed() {
    gives(
        "a = -2 ** 2; b = 2 ** 3 ** 2; c = 1 + 2 << 3; d = 7 - 2 - 1",
        "",
        "a = i64(-4); b = i64(512); c = i64(24); d = i64(4)",
    );
    gives(
        "x & 1 == 1 || !(x > 2) && x != 0",
        "x = u8[0, 2, 3, 4]",
        "bool[false, true, true, false]",
    );
    gives("p ^ ~q | p & q", "p = bool[false, true]; q = bool[true, true]", "bool[false, true]");
}

#[test]
fn mixed_types() {
    gives("a + b", "a = u8[255]; b = i8[1]", "i16[256]");
    gives("p + p - p * 3", "p = bool[true]", "i64[-1]");
    gives("p + p", "p = bool[true]", "i32[2]");
    gives("a / b", "a = u8[1]; b = u8[3]", "f32[0.33333334]");
    gives("a * 0.1", "a = i32[1]", "f64[0.1]");
    gives("a + b", "a = f16[2048]; b = bf16[1]", "f32[2049.0]");
    refused("a < b", "a = u64[1]; b = i8[1]", "i64(...)");
}

#[test]
fn weak_numbers_are_computed_in_64_bits_and_converted_once() {
    gives("x + (1000 - 999)", "x = u8[255]", "u8[0]");
    gives("x * (a + 1 - a)", "x = f32[3]; a = 1e10", "f32[3.0]");
    gives("x * where(x > 1, a, 2)", "x = u8[1, 2]; a = 200", "u8[2, 144]");
    gives("x * 0xffffffffffffffff", "x = u64[2]", "u64[18446744073709551614]");
    gives("x + a", "x = u8[255]; a = 1u16", "u16[256]");
    gives("x + a", "x = u8[255]; a = i64(1)", "i64[256]");
    refused("x + -1", "x = u8[1]", "does not fit in u8");
    refused("x + a", "x = i8[1]; a = 128", "does not fit in i8");
}

#[test]
fn a_new_scalar_value_does_not_recompile() {
    let kernel = Kernel::parse("y = x * a; z = sum(index(shape=[a]))").unwrap();
    for a in [1u8, 0, 2, 255] {
        let outputs = kernel.call().input("x", &vec![1u8, 0]).input("a", a).run().unwrap();
        assert_eq!(outputs.get("y").unwrap().to_vec::<u8>().unwrap(), [a, 0]);
        assert_eq!(
            outputs.get("z").unwrap().item::<i64>().unwrap(),
            (0..i64::from(a)).sum::<i64>()
        );
    }
    assert!(kernel.call().input("x", &vec![1u8, 0]).input("a", 256).run().is_err());
    assert_eq!(kernel.cache_statistics().compilations, 1);
}

#[test]
fn a_generated_output_may_grow_from_one_element() {
    let kernel = Kernel::parse("index(shape=[rows, cols])").unwrap();
    for (rows, cols) in [(1, 1), (3, 1), (1, 4), (2, 20), (0, 5), (3, 2)] {
        let outputs = kernel.call().input("rows", rows).input("cols", cols).run().unwrap();
        assert_eq!(
            outputs.into_array().unwrap().to_vec::<i64>().unwrap(),
            Vec::from_iter(0..rows * cols)
        );
    }
}

/// Each comparison with the number on either side, as a literal and as an argument.
fn compares_by_value<T: PartialOrd + std::fmt::Debug>(ty: Type, elements: &[T], numbers: &[T]) {
    let symbols = ["<", "<=", ">", ">=", "==", "!="];
    let truths = |a: &T, b: &T| [a < b, a <= b, a > b, a >= b, a == b, a != b];
    let array = format!("x = {ty}{elements:?}").replace("NaN", "nan");
    for number in numbers {
        let (mut source, mut expected) = (String::new(), Vec::new());
        for (k, symbol) in symbols.iter().enumerate() {
            source += &format!("l{k} = x {symbol} N; r{k} = N {symbol} x;");
            let left: Vec<_> = elements.iter().map(|x| truths(x, number)[k]).collect();
            let right: Vec<_> = elements.iter().map(|x| truths(number, x)[k]).collect();
            expected.push(format!("l{k} = bool{left:?}; r{k} = bool{right:?}"));
        }
        let number = format!("{number:?}").replace("NaN", "nan");
        gives(&source, &format!("{array}; N = {number}"), &expected.join("; "));
        gives(&source.replace('N', &number), &array, &expected.join("; "));
    }
}

#[test]
fn comparisons_go_by_value() {
    for ty in [Type::Bool, Type::I8, Type::U8, Type::U32, Type::I64, Type::U64] {
        let (least, greatest) = ty.limits();
        let numbers = [i64::MIN.into(), -129, -1, 0, 1, 255, 256, 1 << 32, u64::MAX.into()];
        compares_by_value(ty, &[least, 0, 1, greatest], &numbers);
    }
    let (most, inf) = (f64::from(f32::MAX), f64::INFINITY);
    let elements = [-inf, -most, 0.5, most, inf, f64::NAN];
    compares_by_value(Type::F32, &elements, &[-inf, -1e300, 0.5, most, 1e300, inf, f64::NAN]);
    gives("x == 0.1", "x = f32[0.1]", "bool[true]");
}

#[test]
fn half_types_round_only_when_stored_or_cast() {
    gives("x * x / x", "x = f16[1000]", "f16[1000.0]");
    gives("x * x", "x = f16[1000]", "f16[inf]");
    gives("x + 1 > x", "x = f16[2048]", "bool[true]");
    gives("f32(x + 1)", "x = f16[2048]", "f32[2049.0]");
    gives("f32(f16(x + 1))", "x = f16[2048]", "f32[2048.0]");
    gives("sum(x) - 2048", "x = f16[2048, 1, 1, 1]", "f16(3.0)");
    gives("bitcast(x + 0.0001, u16)", "x = f16[1]", "u16[15360]");
    // Just above a tie, which rounding to f32 first would land on.
    gives("f16(x)", "x = f64[2049.00000001]", "f16[2050.0]");
    gives("a", "a = 2049.00000001; out = f16[0]", "f16[2050.0]");
}

#[test]
fn casts() {
    gives("i8(x)", "x = f64[-1e9, -1.9, nan, inf]", "i8[-128, -1, 0, 127]");
    gives(
        "a = u8(x); b = u8(300); c = u8(-1)",
        "x = i32[-1, 256]",
        "a = u8[255, 0]; b = u8(44); c = u8(255)",
    );
    gives("bool(x)", "x = f32[-0.0, 0.1, nan]", "bool[false, true, true]");
    gives("bitcast(x, f32)", "x = u32[2147483648]", "f32[-0.0]");
}

#[test]
fn integer_arithmetic() {
    let arguments = "a = i8[-7, 7, 7, -128]; b = i8[3, -3, 0, -1]";
    gives("a // b", arguments, "i8[-3, -3, 0, -128]");
    gives("a % b", arguments, "i8[2, -2, 0, 0]");
    gives("DIVIDE(a, b)", arguments, "i8[-2, -2, 0, -128]");
    gives("REMAINDER(a, b)", arguments, "i8[-1, 1, 0, 0]");
    same("fmod(a, b)", "REMAINDER(a, b)", arguments);
    gives("p = -7 % 3; q = 7 // 0", "", "p = i64(2); q = i64(0)");
    gives("p = -a; q = (a + 100) // 2", "a = u8[200]", "p = u8[56]; q = u8[22]");
}

#[test]
fn powers() {
    let x = "x = f32[1.1, -0.7, 3.3, 0, nan]";
    same("x ** 7", "let c = x * x * x; c * c * x", x);
    same("x ** -2.0", "1 / (x * x)", x);
    same("x ** 16", "square(square(square(square(x))))", x);
    same("x ** 17", "pow(x, 17)", x);
    same("x ** (3 + 4)", "pow(x, 7)", x);
    gives("x ** 0", x, "f32[1.0, 1.0, 1.0, 1.0, 1.0]");
    // The square of 127 wraps to 1, whose reciprocal is not the answer.
    gives(
        "p = x ** -2i8; q = x ** -3i8",
        "x = i8[-1, 0, 1, 127]",
        "p = i8[1, 0, 1, 0]; q = i8[-1, 0, 1, 0]",
    );
    gives("x ** -1i8", "x = u8[0, 1, 255]", "i16[0, 1, 0]");
    gives("10 ** -3", "", "f64(0.001)");
}

#[test]
fn shifts() {
    gives("x >> n", "x = i8[-8, -8, -8, 8]; n = i64[1, 256, -1, 257]", "i8[-4, -1, -1, 0]");
    gives("x << n", "x = u32[1, 1, 1]; n = i8[31, 32, -1]", "u32[2147483648, 0, 0]");
    gives("p = x << n; q = x >> 1", "x = u8[255]; n = 256", "p = u8[0]; q = u8[127]");
    gives("p = 1 << -1; q = 1 << n", "n = u8[7, 8]", "p = i64(0); q = u8[128, 0]");
    gives("SHIFT_RIGHT(x, 1)", "x = i16[-2]", "i16[32767]");
    gives(
        "SHIFT_RIGHT_SIGN_EXTEND(x, 63)",
        "x = u64[9223372036854775808]",
        "u64[18446744073709551615]",
    );
}

#[test]
fn min_and_max_of_two() {
    let arguments = "a = f32[nan, 1, 0.0, -0.0]; b = f32[1, nan, -0.0, 0.0]";
    for function in ["min", "max", "minimum", "maximum", "MINIMUM", "MAXIMUM"] {
        gives(&format!("{function}(a, b)"), arguments, "f32[nan, nan, 0.0, -0.0]");
    }
    gives(
        "p = relu(x); q = clamp(x, 3, 2)",
        "x = f32[nan, -0.0, -1]",
        "p = f32[nan, -0.0, 0.0]; q = f32[nan, 2.0, 2.0]",
    );
}

#[test]
fn functions_built_from_several_operations() {
    let arguments = "a = f32[0.3, 0, nan, 7]; b = f32[0.1, 2, 0, 0]";
    same("VARIANCE_TO_INV_STD_DEV(a, b)", "1 / sqrt(a + b)", arguments);
    same("INV_STD_DEV_TO_VARIANCE(a, b)", "1 / (a * a) - b", arguments);
    same("SELECT(a, b, a > b)", "where(a > b, a, b)", arguments);
    same("INVERSE(a) + true_divide(a, b)", "1 / a + a / b", arguments);
    same("LOGICAL_AND(a, b)", "a != 0 && b != 0", arguments);
    same("LOGICAL_OR(LOGICAL_NOT(a), b)", "a == 0 || b != 0", arguments);
    same("logical_xor(a, b)", "(a != 0) != (b != 0)", arguments);
    gives("BITWISE_XNOR(a, 0x0f)", "a = u8[0x33]", "u8[195]");
    gives(
        "p = round(x); q = ROUND(x)",
        "x = f32[2.5, -0.5]",
        "p = f32[2.0, -0.0]; q = f32[3.0, -1.0]",
    );
    gives("p = SQRT(x); q = floor(x)", "x = u8[4]", "p = f32[2.0]; q = u8[4]");
}

#[test]
fn reductions() {
    let x = "x = u8[[200, 100, 0], [1, 3, 3]]";
    gives("sum(x, axis=-1)", x, "u64[[300], [7]]");
    gives("prod(x, axis=0)", x, "u64[[200, 300, 0]]");
    gives("p = max(x, axis=[0, 1]); q = argmin(x)", x, "p = u8[[200]]; q = i64(2)");
    gives(
        "p = argmax(x, axis=1); q = all(x, axis=1); r = any(x > 200)",
        x,
        "p = i64[[0], [1]]; q = bool[[false], [true]]; r = bool(false)",
    );
    gives(
        "p = size(x); q = size(x, axis=0); r = sum(x > 2)",
        x,
        "p = i64(6); q = i64(2); r = i64(4)",
    );
    gives(
        "m = mean(x); v = var(x); s = std(x, ddof=n)",
        "x = i8[1, 5]; n = 1.5",
        "m = f64(3.0); v = f64(4.0); s = f64(4.0)",
    );
    gives("p = min(x); q = max(x)", "x = f32[0.0, -0.0, 0.0]", "p = f32(-0.0); q = f32(0.0)");
    gives("p = argmax(x); q = min(x)", "x = f32[2, nan, 9, nan]", "p = i64(1); q = f32(nan)");
    gives(
        "p = sum(a); q = var(a); r = argmax(a)",
        "a = 2.5",
        "p = f64(2.5); q = f64(0.0); r = i64(0)",
    );
}

#[test]
fn empty_arrays() {
    gives(
        "p = sum(x); q = prod(x); r = any(x); s = all(x)",
        "x = f32[]",
        "p = f32(0.0); q = f32(1.0); r = bool(false); s = bool(true)",
    );
    gives("p = mean(x); q = x + 1", "x = f32[]", "p = f32(nan); q = f32[]");
    for function in ["min", "max", "argmin", "argmax"] {
        refused(&format!("{function}(x)"), "x = f32[]", "no elements");
    }
}

#[test]
fn index() {
    let shape = "--shape = u8[2, 2]";
    gives("index()", shape, "i64[[0, 1], [2, 3]]");
    gives(
        "p = index(0); q = index(axis=-1)",
        shape,
        "p = i64[[0, 0], [1, 1]]; q = i64[[0, 1], [0, 1]]",
    );
    gives("index(shape=[3], offset=10)", shape, "i64[10, 11, 12]");
    gives("index() + (a & b)", "a = u8[[0], [0]]; b = u8[0, 0]", "i64[[0, 1], [2, 3]]");
    gives("kernel k() -> (y: i64[3]) { y = index() }", "", "y = i64[0, 1, 2]");
}

#[test]
fn random_numbers() {
    let philox = format!("u32{:?}", [0x6627e8d5u32, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
    gives("random_bits(0, shape=[4])", "", &philox);
    let call = "s = 0xfedcba9876543210; --shape = u8[37]";
    same("uniform(s)", "f32(random_bits(s) >> 8) * 2.0 ** -24", call);
    same("uniform(s, f16)", "f16(f32(random_bits(s) >> 21) / 2048)", call);
    same("uniform(s, bf16)", "bf16(f32(random_bits(s) >> 24) / 256)", call);
    let words = "fn word(i) = u64(random_bits(s, shape=[], stream=0, offset=2 * index() + i));";
    same(
        "uniform(s, f64)",
        &format!("{words} f64((word(1) << 32 | word(0)) >> 11) / (1 << 53)"),
        call,
    );
    same(
        "normal(s) - normal(s, stream=1) * normal(s)",
        "normal(s, stream=0) - normal(s, stream=1) * normal(s, stream=2)",
        call,
    );
    gives("any(uniform(s) == uniform(s))", call, "bool(false)");
    let last = "sum(where(index() == 36, normal(s, f64), 0))";
    same(last, "normal(s, f64, shape=[], offset=36)", call);
}

#[test]
fn a_flat_sum_of_100_000_terms_runs_on_a_small_stack() {
    let sum =
        || gives(&format!("x{}", " + x".repeat(99_999)), "x = i32[1, -2]", "i32[100000, -200000]");
    std::thread::Builder::new().stack_size(2 << 20).spawn(sum).unwrap().join().unwrap();
}

#[test]
fn an_output_too_large_for_memory_is_refused() {
    refused("index(shape=[n, n])", "n = 1000000000", "does not fit in memory");
    refused("index(shape=[n, n, n])", "n = 1000000000", "does not fit in memory");
}
