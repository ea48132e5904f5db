//! Running sums that drift, or whose error terms spoil them.

use lanefuse::{Kernel, Target};
use lanefuse_tests::interpreter_and_targets;
use ndarray::Array2;

fn worst_error<'a>(sums: impl IntoIterator<Item = &'a f32>) -> f64 {
    let error =
        |(&sum, count): (&f32, u32)| (f64::from(sum) / (0.1 * f64::from(count)) - 1.0).abs();
    sums.into_iter().zip(1..).map(error).max_by(f64::total_cmp).unwrap()
}

#[test]
fn tenths_do_not_drift() {
    let kernel = Kernel::parse("x = cumsum(x, axis=0);").unwrap();
    let mut x = vec![0.1f32; 1 << 25];
    kernel.call().target(Target::Native).inout("x", &mut x).run().unwrap();
    assert!(worst_error(&x) < 1e-6, "{}", worst_error(&x));
    // A plain sum in f32 is out by 1e-4 after so many.
    for (target, columns) in interpreter_and_targets().flat_map(|x| [(x, 1), (x, 9)]) {
        let mut x = Array2::from_elem((20_000, columns), 0.1f32);
        kernel.call().target(target).inout("x", &mut x).run().unwrap();
        assert!(x.columns().into_iter().all(|x| worst_error(x) < 1e-6), "{target}");
    }
}

#[test]
fn an_infinity_affects_every_later_value_and_no_earlier_one() {
    const INF: f32 = f32::INFINITY;
    for source in ["cumsum(x)", "f32(cumsum(f64(x)))"] {
        let kernel = Kernel::parse(source).unwrap();
        // The five values lie in each place of a group, and across registers and blocks.
        for before in (0..9).chain([14, 62, 254, 1022]) {
            let x = [&vec![0.0; before][..], &[1.0, INF, 1.0, -INF, 1.0], &[1.0; 70]].concat();
            let wanted = [&x[..before], &[1.0, INF, INF], &[f32::NAN; 72]].concat();
            for target in interpreter_and_targets() {
                let sums = kernel.call().target(target).input("x", &x).run();
                let sums = sums.and_then(Vec::<f32>::try_from).unwrap();
                assert_eq!(format!("{sums:?}"), format!("{wanted:?}"), "{source} on {target}");
            }
        }
    }
}
