//! Running values and scans.

use lanefuse_tests::differential::choices::{any_length, any_rows, any_shape};
use lanefuse_tests::differential::running::{RUNNING, SCANS, STEPS, along_rows, any_scan};
use lanefuse_tests::differential::steps::{ARITHMETIC, UPDATES, VIEWS};
use lanefuse_tests::differential::{Case, Dice};

use super::common::{chain, each, each_reaching, reaching};

fn shape(dice: &mut Dice) -> Vec<usize> {
    match dice.between(0, 5) {
        0 | 1 => vec![any_length(dice, 2100)],
        2 => any_shape(dice, 3, 3000),
        _ => any_rows(dice, 5000).into(),
    }
}

fn case(dice: &mut Dice, source: &str) -> Case {
    let shape = shape(dice);
    along_rows(dice, source, &shape)
}

#[test]
fn running_values() {
    each_reaching("Across Tiled Along Prefix Staged", RUNNING, 3, case);
}

#[test]
fn one_row_around_each_block() {
    let lengths = [0, 1, 7, 8, 9, 63, 64, 65, 255, 256, 257, 1023, 1024, 1025];
    let source = "p = cumsum(f32(x)); q = cumsum(x); r = cummax(x); s = cummin(f64(w));";
    each(&lengths, 1, |dice, length| along_rows(dice, source, &[length]));
}

#[test]
fn scans() {
    each_reaching("Across Tiled Along Staged", SCANS, 3, case);
}

#[test]
fn scans_of_any_function() {
    each(&[()], 20, |dice, ()| {
        let shape = shape(dice);
        any_scan(dice, &shape)
    });
}

#[test]
fn chains_with_running_values_and_scans() {
    reaching("cumsum( cumprod( cummin( cummax( scan( reverse=true", 30, |dice| {
        chain(dice, &[STEPS, STEPS, STEPS, VIEWS, ARITHMETIC, UPDATES])
    });
}
