//! Borrowed views, and the layout and conversions of owned results.

use lanefuse::{Array, Kernel, Type, View, ViewMut, eval};
use lanefuse_tests::interpreter_and_targets;
use ndarray::{Array1, Array3, ArrayD, ShapeBuilder, s};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

fn counting(shape: (usize, usize, usize)) -> Array3<i32> {
    Array1::from_iter(0..(shape.0 * shape.1 * shape.2) as i32).into_shape_with_order(shape).unwrap()
}

#[test]
fn a_view_is_accepted_exactly_when_it_stays_inside_its_data() {
    let mut rng = SmallRng::seed_from_u64(4);
    let mut data: Vec<i64> = (0..40).collect();
    let mut writable = 0;
    for _ in 0..20_000 {
        let shape = [(); 3].map(|()| rng.random_range(0..4usize));
        let strides = [(); 3].map(|()| rng.random_range(-12..=12i64));
        let offset = rng.random_range(0..44usize);
        let place = |(i, j, k)| -> i64 {
            offset as i64 + [i, j, k].iter().zip(strides).map(|(&n, s)| n as i64 * s).sum::<i64>()
        };
        let mut places: Vec<i64> = ndarray::indices(shape).into_iter().map(place).collect();
        let is_inside = places.iter().all(|place| (0..40).contains(place));
        let strides = strides.map(|stride| stride as isize);
        match View::strided(&data, offset, &shape, &strides) {
            Ok(view) => assert_eq!(view.to_vec::<i64>().unwrap(), places),
            Err(error) => assert!(!is_inside, "{error}"),
        }
        if ViewMut::strided(&mut data, offset, &shape, &strides).is_ok() {
            places.sort_unstable();
            assert!(is_inside && places.is_sorted_by(|a, b| a < b), "{shape:?} {strides:?}");
            writable += usize::from(places.len() > 4);
        }
    }
    assert!(writable > 100);
}

#[test]
fn extreme_extents_and_strides_are_errors() {
    let data = [0u16; 8];
    for stride in [isize::MAX, isize::MIN, 1 << 62] {
        assert!(View::strided(&data, 0, &[5], &[stride]).is_err());
        assert!(View::strided(&data, 4, &[2, 2], &[stride, stride.wrapping_neg()]).is_err());
        // A stride that is never taken does not matter.
        let view = View::strided(&data, 0, &[1, 8], &[stride, 1]).unwrap();
        assert_eq!(u64::try_from(eval!("sum(u16(x + 1))", x = view).unwrap()).unwrap(), 8);
    }
    assert!(View::strided(&data, usize::MAX, &[], &[]).is_err());
    assert!(View::strided(&data, 0, &[usize::MAX, 2], &[0, 0]).is_err());
    assert!(View::strided(&data, 0, &[2], &[1, 1]).is_err());
    assert!(View::new(&data, &[3, 3]).is_err());
    assert!(View::new(&data[..1], &[1; 33]).is_err());
    assert!(View::from_bytes(&[0; 7], Type::F32, 0, &[2], &[1]).is_err());
    assert!(Array::zeros(Type::F64, &[1 << 59]).is_err());
}

#[test]
fn raw_bytes_may_be_unaligned_and_any_byte_but_zero_is_true() {
    let kernel = Kernel::parse("y = x + 1; copy = flags;").unwrap();
    let values: Vec<u8> = [0].into_iter().chain((0..99u64).flat_map(u64::to_ne_bytes)).collect();
    let flags: Vec<u8> = (0..=255).collect();
    for target in interpreter_and_targets() {
        let mut bytes = vec![0; values.len()];
        let call = (kernel.call().target(target))
            .input("x", View::from_bytes(&values[1..], Type::U64, 0, &[99], &[1]).unwrap())
            .input("flags", View::from_bytes(&flags, Type::Bool, 0, &[256], &[1]).unwrap())
            .output("y", ViewMut::from_bytes(&mut bytes[1..], Type::U64, 0, &[99], &[1]).unwrap());
        let copy = call.run().unwrap().into_array().unwrap();
        assert!(
            copy.as_bytes().iter().copied().eq(flags.iter().map(|&flag| flag.min(1))),
            "{target}"
        );
        assert!(bytes[1..].iter().copied().eq((1..100u64).flat_map(u64::to_ne_bytes)), "{target}");
    }
}

#[test]
fn outputs_that_bypass_the_cache_are_right_at_any_alignment() {
    const COUNT: usize = 9 << 20;
    let kernel = Kernel::parse("a = u32(index()); b = ~a;").unwrap();
    let (mut a, mut b) = (vec![0u8; 4 * COUNT + 64], vec![0u8; 4 * COUNT + 64]);
    for (first, second) in [(4, 20), (1, 0), (0, 3)] {
        let a_view = ViewMut::from_bytes(&mut a[first..], Type::U32, 0, &[COUNT], &[1]).unwrap();
        let b_view = ViewMut::from_bytes(&mut b[second..], Type::U32, 0, &[COUNT], &[1]).unwrap();
        kernel.call().shape(&[COUNT]).output("a", a_view).output("b", b_view).run().unwrap();
        let pairs = a[first..].as_chunks().0.iter().zip(b[second..].as_chunks().0);
        assert!(
            (0..COUNT as u32)
                .zip(pairs)
                .all(|(k, (a, b))| (k.to_ne_bytes(), (!k).to_ne_bytes()) == (*a, *b))
        );
    }
}

#[test]
fn ndarray_views_of_any_layout_go_in_and_out() {
    let x = counting((4, 5, 6));
    let kernel = Kernel::parse("x + y").unwrap();
    let (strided, row) = (x.slice(s![..;-1, 1.., ..;2]), x.slice(s![0, 0, 3..]));
    for target in interpreter_and_targets() {
        let mut out = Array3::<i32>::zeros((3, 4, 8).f());
        let window = out.slice_mut(s![.., .., ..;-2]).reversed_axes();
        let call = kernel.call().input("x", strided).input("y", row.broadcast((4, 3)).unwrap());
        call.output("out", window).target(target).run().unwrap();
        assert_eq!(out.slice(s![.., .., ..;-2]).t(), &strided + &row, "{target}");
        assert!(out.slice(s![.., .., ..;2]).iter().all(|&gap| gap == 0), "{target}");
    }
}

#[test]
fn a_result_follows_its_inputs_memory_order() {
    let (x, negate) = (counting((2, 3, 4)), Kernel::parse("-x").unwrap());
    for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0], [2, 0, 1], [0, 2, 1], [1, 0, 2]] {
        let permuted = x.view().permuted_axes(order);
        let result = || negate.call().input("x", permuted).run().unwrap().into_array().unwrap();
        let expected = -&permuted;
        assert_eq!(result().strides(), permuted.strides());
        assert_eq!(result().as_slice::<i32>().is_ok(), order == [0, 1, 2]);
        assert_eq!(result().as_ndarray::<i32>().unwrap(), expected.view().into_dyn());
        assert_eq!(result().into_vec::<i32>().unwrap(), Vec::from_iter(expected.iter().copied()));

        let array = result();
        let address = array.as_bytes().as_ptr();
        let owned: Array3<i32> = array.try_into().unwrap();
        assert_eq!(owned.as_ptr().cast(), address);
        assert_eq!(owned, expected);
    }
    let rows = x.t().as_standard_layout().into_owned();
    assert!(eval!("a + b", a = x.t(), b = &rows).unwrap().into_array().unwrap().is_row_major());
    assert!(
        eval!("a + b", a = x.t(), b = &[1, 2]).unwrap().into_array().unwrap().is_column_major()
    );
}

#[test]
fn a_result_of_eval_becomes_a_vec_without_moving() {
    let x: Vec<i32> = (0..100_000).collect();
    let array = eval!("x + 1", x = &x).unwrap().into_array().unwrap();
    let address = array.as_bytes().as_ptr();
    let y = array.into_vec::<i32>().unwrap();
    assert!(y.as_ptr().cast() == address && y.into_iter().eq(1..=100_000));

    let array =
        Kernel::parse("x + 1").unwrap().call().input("x", &x).run().unwrap().into_array().unwrap();
    assert_eq!(array.as_bytes().as_ptr().addr() % 64, 0);
    assert!(array.into_vec::<i32>().unwrap().into_iter().eq(1..=100_000));
}

#[test]
fn copies_of_bools_hold_only_0_and_1() {
    let flags = View::from_bytes(&[0, 2, 255], Type::Bool, 0, &[3], &[1]).unwrap();
    assert_eq!(Array::copy_of(&flags).unwrap().as_bytes(), [0, 1, 1]);
    assert_eq!(flags.to_vec::<bool>().unwrap(), [false, true, true]);
}

#[test]
fn empty_and_zero_dimensional_results_convert() {
    for shape in [&[][..], &[0], &[3, 0, 2]] {
        let x = ArrayD::from_elem(shape, 1.5f32);
        let result = || eval!("x + x", x = &x).unwrap().into_array().unwrap();
        assert_eq!(result().as_ndarray::<f32>().unwrap(), &x + &x);
        assert_eq!(ArrayD::<f32>::try_from(result()).unwrap(), &x + &x);
        assert_eq!(result().into_vec::<f32>().unwrap(), vec![3.0; x.len()]);
    }
}
