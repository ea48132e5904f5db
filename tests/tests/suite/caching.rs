//! What compiles, what is kept, and calls from many threads.

use std::sync::Barrier;
use std::thread;

use lanefuse::{Argument, Array, Call, Error, Kernel, Outputs, Target, Type, View};
use lanefuse_tests::differential::Dice;
use rayon::prelude::*;

fn ramp(count: usize) -> Vec<f32> {
    (0..count).map(|k| (k % 1013) as f32 / 100.0).collect()
}

#[test]
fn new_numbers_and_sizes_do_not_compile() {
    let kernel = Kernel::parse("a * x + n").unwrap();
    let x = ramp(20_000);
    let run = |shape: &[usize], a: f32, n: i32| {
        let x = &x[..shape.iter().product()];
        let call =
            kernel.call().input("a", a).input("n", n).input("x", View::new(x, shape).unwrap());
        let found: Vec<f32> = call.run().unwrap().try_into().unwrap();
        assert!(found.iter().zip(x).all(|(&y, x)| y == a * x + n as f32));
        kernel.cache_statistics().compilations
    };
    for (k, length) in [2, 7, 0, 16, 1000, 20_000].into_iter().enumerate() {
        assert_eq!(run(&[length], k as f32, 1 - k as i32), 1);
    }
    for shape in [[2, 17], [100, 100], [3, 4000]] {
        assert_eq!(run(&shape, 0.5, 0), 2);
    }
    assert_eq!(run(&[50, 3], 0.5, 0), 3);
    assert_eq!(run(&[900, 3], 1.5, 2), 3);
    assert_eq!(run(&[5], 1.0, 1), 3);
}

/// A kept call is fitted to each new one in place, and many of those are faulty.
#[test]
fn no_call_depends_on_those_before_it() {
    const SOURCE: &str = "y = (x ^ k) + w; s = sum(x, axis=0) + sum(index(shape=[n]));";
    let (kernel, reference) = (Kernel::parse(SOURCE).unwrap(), Kernel::parse(SOURCE).unwrap());
    let data: Vec<u8> = (0..40_000).map(|k| (k % 61) as u8).collect();
    fn call<'a>(kernel: &'a Kernel, [x, w, k, n]: [Argument<'a>; 4]) -> Call<'a> {
        kernel.call().input("x", x).input("w", w).input("k", k).input("n", n)
    }
    let elements = |outputs: Result<Outputs, Error>| -> Result<Vec<_>, Error> {
        let each = |(_, array): (_, &Array)| (array.shape().to_vec(), Vec::from_iter(array.iter()));
        Ok(outputs?.iter().map(each).collect())
    };
    let mut prepared =
        call(&kernel, [(&[1]).into(), 1.into(), 1.into(), 1.into()]).prepare().unwrap();
    let (dice, mut choices, mut sound) = (&mut Dice::new(0), [0; 7], 0);
    for _ in 0..3000 {
        // Calls that differ in little are the ones to be taken for each other.
        choices[dice.between(0, 6)] = dice.between(0, 3);
        let [ty, rank, extent, step, w, k, n] = choices;
        let ty = [Type::U8, Type::I8, Type::I16, Type::U8][ty];
        let (shape, step) = ([2, 1, 2, 3, [1, 3, 20, 33][extent]], [1, 1, 2, 7][step]);
        let first = [4, 3, 2, 0][rank];
        let strides = [2000, 1, 900, 300, step];
        let x = View::from_bytes(&data, ty, 0, &shape[first..], &strides[first..]).unwrap();
        let w = &data[..[1, shape[4], shape[4], 20][w]];
        let arguments =
            || [(&x).into(), w.into(), [1, 2, 200, 3][k].into(), [0, 5, 70, -1][n].into()];
        let fresh = call(&reference, arguments()).target(Target::Interp).prepare();
        let wanted = elements(fresh.and_then(|mut fresh| fresh.run(arguments())));
        assert_eq!(elements(prepared.run(arguments())), wanted, "{choices:?}");
        assert_eq!(elements(call(&kernel, arguments()).run()), wanted, "{choices:?}");
        sound += usize::from(wanted.is_ok());
    }
    assert!((500..2500).contains(&sound), "{sound} calls are sound");
}

#[test]
fn a_kernel_keeps_a_bounded_number_of_programs() {
    let kernel = Kernel::parse("x + 1").unwrap();
    let data = [4u8; 1 << 9];
    // Each pattern of unit axes is another kind of call.
    for pattern in 0..300 {
        let shape: Vec<usize> = (0..9).map(|bit| 1 + (pattern >> bit & 1)).collect();
        let x = View::new(&data[..shape.iter().product()], &shape).unwrap();
        let found: Vec<u8> = kernel.call().input("x", x).run().unwrap().try_into().unwrap();
        assert!(found.iter().all(|&y| y == 5));
    }
    let statistics = kernel.cache_statistics();
    assert_eq!((statistics.compilations, statistics.programs), (300, 128));
}

#[test]
fn a_prepared_call_outlives_its_kernel() {
    let kernel = Kernel::parse("x * 3").unwrap();
    let mut triple = kernel.call().input("x", &[0; 2]).prepare().unwrap();
    drop(kernel);
    let result = thread::spawn(move || triple.run((&[1, 2],)).unwrap().into_array()).join();
    assert_eq!(result.unwrap().unwrap().as_slice::<i32>().unwrap(), [3, 6]);
}

#[test]
fn cached_texts_share_code_until_they_are_displaced() {
    let compilations = || Kernel::cached("x - 41").unwrap().cache_statistics().compilations;
    Kernel::cached("x - 41").unwrap().call().input("x", &[1, 2]).run().unwrap();
    assert_eq!(compilations(), 1);
    for k in 0..256 {
        Kernel::cached(&format!("x * {k} - 41")).unwrap();
    }
    assert_eq!(compilations(), 0);
}

const WITH_SCRATCH: &str = "let e = exp(x - max(x)); out = e / sum(e) - mean(x, axis=0);";

fn run(kernel: &Kernel, x: &[f32], threads: usize) -> Vec<f32> {
    let call = kernel.call().input("x", View::new(x, &[x.len() / 50, 50]).unwrap());
    call.threads(threads).run().unwrap().try_into().unwrap()
}

#[test]
fn eight_threads_compiling_and_calling_get_serial_results() {
    let x = ramp(8 * 5000);
    let serial = Kernel::parse(WITH_SCRATCH).unwrap();
    let shared = Kernel::parse(WITH_SCRATCH).unwrap();
    let start = Barrier::new(8);
    thread::scope(|scope| {
        for part in x.chunks(5000) {
            let (expected, shared, start) = (run(&serial, part, 1), &shared, &start);
            scope.spawn(move || {
                start.wait();
                for round in 0..40 {
                    assert!(run(shared, part, 0) == expected);
                    if round % 8 == 0 {
                        assert!(run(&Kernel::parse(WITH_SCRATCH).unwrap(), part, 0) == expected);
                    }
                }
            });
        }
    });
    assert_eq!(shared.cache_statistics().programs, 1);
}

#[test]
fn any_pool_and_any_limit_give_the_same_bits() {
    let x = ramp(1_000_050);
    let kernel = Kernel::parse(WITH_SCRATCH).unwrap();
    let expected = run(&kernel, &x, 1);
    for size in [1, 3, 8] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(size).build().unwrap();
        // Calls that are themselves parallel tasks compete with their own helpers.
        pool.install(|| {
            assert!(run(&kernel, &x, 0) == expected);
            [0, 2, 5, 100]
                .par_iter()
                .for_each(|&limit| assert!(run(&kernel, &x, limit) == expected));
        });
    }
}

#[test]
fn a_call_does_not_wait_for_a_pool_that_is_busy() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let (x, meeting) = (ramp(1_000_050), Barrier::new(2));
    let kernel = Kernel::parse(WITH_SCRATCH).unwrap();
    let results = pool.broadcast(|worker| {
        meeting.wait();
        let result = (worker.index() == 0).then(|| run(&kernel, &x, 0));
        meeting.wait();
        result
    });
    assert!(results[0] == Some(run(&kernel, &x, 1)));
}

#[test]
fn a_huge_frame_gets_a_stack_of_its_own() {
    // Every term is used on the way up and again on the way down, so all are spilled.
    const TERMS: usize = 3000;
    let lets: String = (1..=TERMS).map(|k| format!("let t{k} = t{} + x;", k - 1)).collect();
    let total: Vec<String> = (0..=TERMS).rev().map(|k| format!("t{k}")).collect();
    let kernel =
        Kernel::parse(&format!("let t0 = x; {lets} out = {};", total.join(" ^ "))).unwrap();
    let x: Vec<u32> = (0..100).collect();
    let mut prepared = kernel.call().input("x", &x).target(Target::Native).prepare().unwrap();
    let expected: Vec<u32> =
        x.iter().map(|x| (1..=TERMS as u32 + 1).fold(0, |all, k| all ^ (k * x))).collect();
    let small_stack = thread::Builder::new().stack_size(160 << 10);
    let found = small_stack.spawn(move || Vec::<u32>::try_from(prepared.run((&x,)).unwrap()));
    assert_eq!(found.unwrap().join().unwrap().unwrap(), expected);
}
