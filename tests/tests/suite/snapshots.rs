//! The graph, the fused loops and the assembly of a few kernels. Each names its target, so the
//! text is the same on every host. After a deliberate change, `cargo insta review` updates them.

use lanefuse::{Kernel, Stage, Target, Type};
use lanefuse_tests::differential::{Case, Data, Dice, Layout, Place};

/// Each array's name, type and shape. `seed` is always a `u64`.
type Arrays = &'static [(&'static str, Type, &'static [usize])];

/// Holds a kernel's stages as snapshots, and checks that it runs right on every target.
fn hold(name: &str, source: &str, arrays: Arrays, listed: &[Target]) {
    let kernel = Kernel::parse(source).unwrap();
    let mut operands: Vec<_> =
        arrays.iter().map(|(name, ty, shape)| (*name, format!("{ty}{shape:?}"))).collect();
    operands.extend(kernel.inputs().contains(&"seed").then(|| ("seed", "u64".into())));
    let emit = |target, stage| {
        let operands = operands.iter().map(|(name, text)| (*name, text.as_str()));
        kernel.specialize(operands, target).unwrap().emit(stage).unwrap()
    };
    insta::assert_snapshot!(format!("{name}-graph"), emit(listed[0], Stage::Ir), source);
    insta::assert_snapshot!(format!("{name}-loops"), emit(listed[0], Stage::Loops), source);
    for &target in listed {
        insta::assert_snapshot!(format!("{name}-{target}"), emit(target, Stage::Asm), source);
    }

    let dice = &mut Dice::new(0);
    let case = Case { scalars: vec![("seed".into(), 7u64.into())], ..Case::new(source) };
    let case = arrays.iter().fold(case, |case, &(name, ty, shape)| {
        case.with(name, Data::mixed(dice, ty, Layout::dense(shape, Place::AtEnd), usize::MAX))
    });
    case.check_into(|shape| Layout::dense(shape, Place::AtEnd)).unwrap();
}

#[test]
fn a_sum_of_products() {
    let arrays: Arrays = &[("a", Type::F64, &[1000]), ("b", Type::F64, &[1000])];
    hold("axpby", "2*a + 3*b", arrays, &[Target::Avx512, Target::Avx2, Target::Neon, Target::Cuda]);
}

#[test]
fn inlined_maths() {
    hold("exp", "exp(x)", &[("x", Type::F32, &[1000])], &[Target::Avx512]);
}

#[test]
fn a_row_sum_with_its_consumer() {
    let arrays: Arrays = &[("x", Type::F32, &[8, 1000])];
    hold("row_sum", "x / sum(x, axis=-1)", arrays, &[Target::Avx512, Target::Cuda]);
}

#[test]
fn a_broadcast_over_three_channels() {
    let arrays: Arrays = &[("x", Type::F32, &[1000, 3]), ("gain", Type::F32, &[3])];
    hold("channels", "x * gain", arrays, &[Target::Avx2]);
}

#[test]
fn bytes_widened_to_floats() {
    let arrays: Arrays = &[("x", Type::U8, &[1000])];
    hold("widen", "f32(x)", arrays, &[Target::Avx2, Target::Sse2, Target::Cuda]);
}

#[test]
fn random_bits() {
    let arrays: Arrays = &[("x", Type::U32, &[1000])];
    hold("random_bits", "x ^ random_bits(seed)", arrays, &[Target::Avx512]);
}
