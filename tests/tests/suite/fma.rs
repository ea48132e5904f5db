//! Targets without the instruction give its bits. The reference is the host's `mul_add`.

use lanefuse::{Kernel, Target};
use lanefuse_tests::interpreter_and_targets;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

macro_rules! check {
    ($test:ident, $float:ident, $bits:ident) => {
        #[test]
        fn $test() {
            const FRACTION: i32 = $float::MANTISSA_DIGITS as i32 - 1;
            const TOP: i32 = 2 * $float::MAX_EXP - 2;
            let random = &mut SmallRng::seed_from_u64(1);
            // Few bits, or long runs of them, make ties and near ties.
            let number = |random: &mut SmallRng, exponent: i32| {
                let mut bit = || (1 as $bits) << random.random_range(0..=FRACTION);
                let fractions = [0, bit(), bit() + bit(), bit().wrapping_sub(bit()), !bit()];
                let any = random.random();
                let fraction = *[&fractions[..], &[any, any]].concat().choose(random).unwrap();
                let fraction = fraction.wrapping_add(random.random_range(0..3)).wrapping_sub(1);
                let fraction = fraction & ((1 << FRACTION) - 1);
                let size = match exponent.min(TOP) {
                    normal @ 1.. => (normal as $bits) << FRACTION | fraction,
                    lower => (1 << FRACTION | fraction) >> (1 - lower).min(FRACTION),
                };
                $float::from_bits(size) * if random.random() { 1.0 } else { -1.0 }
            };

            let edges = [0.0, $float::from_bits(1), $float::MIN_POSITIVE, 0.5, 1.0, 2.0, 3.0];
            let edges = [&edges[..], &[$float::MAX, $float::INFINITY, $float::NAN]].concat();
            let edges: Vec<_> = edges.iter().flat_map(|&x| [x, -x]).collect();
            let count = edges.len();
            let corner = |k| [k, k / count, k / count / count].map(|k: usize| edges[k % count]);
            let mut cases: Vec<_> = (0..count.pow(3)).map(corner).collect();
            let effort = std::env::var("LANEFUSE_TEST_EFFORT").map_or(1.0, |x| x.parse().unwrap());
            for _ in 0..(effort * 1e6f64) as usize {
                let anywhere = random.random_range(-TOP / 2..TOP + TOP / 2);
                let around = *[0, 2 * FRACTION, TOP / 2, TOP, anywhere].choose(random).unwrap();
                let product = around + random.random_range(-FRACTION - 4..=FRACTION);
                let first = random.random_range(-FRACTION..=TOP);
                let (a, b) = (number(random, first), number(random, product - first + TOP / 2));
                let near = product + random.random_range(-2 * FRACTION - 8..=FRACTION + 8);
                let c = match random.random_range(0..8) {
                    0 => -a * b,
                    1 => number(random, near) - a * b,
                    2 => number(random, anywhere),
                    3 => *edges.choose(random).unwrap(),
                    _ => number(random, near),
                };
                // Twice, so that no neighbour in the register takes it down a longer path.
                cases.extend([[a, b, c]; 2]);
            }
            // And beside other cases.
            cases.extend(cases.clone().into_iter().step_by(8));

            let [a, b, c] = [0, 1, 2].map(|k| Vec::from_iter(cases.iter().map(|case| case[k])));
            let kernel = Kernel::parse("fma(a, b, c)").unwrap();
            for target in interpreter_and_targets().filter(|&it| it != Target::Tile) {
                let call = kernel.call().input("a", &a).input("b", &b).input("c", &c);
                let results: Vec<$float> = call.target(target).run().unwrap().try_into().unwrap();
                for (&[a, b, c], found) in cases.iter().zip(results) {
                    let expected = a.mul_add(b, c);
                    assert!(
                        found.to_bits() == expected.to_bits()
                            || found.is_nan() && expected.is_nan(),
                        "fma({a:e}, {b:e}, {c:e}) on {target} is {found:e}, not {expected:e}"
                    );
                }
            }
        }
    };
}

check!(on_f32_it_rounds_once, f32, u32);
check!(on_f64_it_rounds_once, f64, u64);
