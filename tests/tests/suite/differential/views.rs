//! Chains of views, and updates that overlap what they read.

use std::cell::{Cell, RefCell};

use lanefuse::{Kernel, Type};
use lanefuse_tests::differential::choices::{any_shape, any_type};
use lanefuse_tests::differential::steps::{self, ARITHMETIC, UPDATES, VIEWS};
use lanefuse_tests::differential::{
    Case, Chain, Dice, Failure, Layout, Step, campaign, campaigns_are_whole,
};

/// The most elements in an input, and in a temporary.
const INPUT: usize = 1500;
const TEMPORARY: usize = 20_000;

/// A few statements, each from one of some kinds of step.
fn chain(dice: &mut Dice, kinds: &[&[Step]]) -> Chain {
    let rank = dice.pick(&[1, 2, 2, 2, 3, 3, 4]);
    let mut shape = any_shape(dice, rank, INPUT);
    if dice.one_in(8) {
        shape = vec![dice.between(2, 35); 2];
    }
    let ty = if dice.one_in(2) { dice.pick(&[Type::F32, Type::I32]) } else { any_type(dice) };
    let mut chain = Chain::new(dice, ty, &shape, TEMPORARY);
    for _ in 0..dice.between(2, 5) {
        let steps = dice.pick(kinds);
        chain.grow(dice, steps);
    }
    chain
}

/// Checks a case as a script, or as a kernel whose extents are numbers or names.
fn check(dice: &mut Dice, case: Case) -> Result<(), Failure> {
    let case = Case { threads: dice.between(1, 3), ..case };
    let name = |extent| if extent == 1 { "1".into() } else { format!("n{extent}") };
    let declared = match dice.between(0, 3) {
        0 => case.declared(),
        // A name does not meet a number, which every extent of an output is.
        1 => case.declared_with(name).filter(|declared| declared.interpret().is_ok()),
        _ => None,
    };
    let seed = dice.bits();
    declared.unwrap_or(case).check_into(|shape| Layout::any(&mut Dice::new(seed), shape))
}

/// Runs a campaign, whose scripts must have had each of some space-separated texts.
fn reaching(texts: &str, cases: usize, grow: impl Fn(&mut Dice) -> Chain) {
    let missing = RefCell::new(Vec::from_iter(texts.split_whitespace()));
    campaign(cases, |dice| {
        let case = grow(dice).case();
        missing.borrow_mut().retain(|text| !case.source.contains(text));
        check(dice, case)
    });
    let missing = missing.into_inner();
    assert!(missing.is_empty() || !campaigns_are_whole(), "no script has {missing:?}");
}

#[test]
fn chains_of_views() {
    let functions = r#"reshape( ravel( transpose( .T swapaxes( moveaxis( squeeze( expand_dims(
        broadcast_to( flip( roll( repeat( tile( diff( stack( concatenate( windows( bitcast( .shape[
        "constant" "edge" "wrap" "reflect" "symmetric" constant_values None ... :-2 k0"#;
    reaching(functions, 150, |dice| chain(dice, &[VIEWS, VIEWS, ARITHMETIC]));
}

#[test]
fn overlapping_updates() {
    reaching("+= -= *= /= mut", 70, |dice| chain(dice, &[UPDATES, UPDATES, VIEWS, ARITHMETIC]));
}

#[test]
fn reductions_that_feed_reductions() {
    let reductions: &[Step] = &[steps::reduce, steps::centre, steps::filter, steps::pairs];
    reaching("sum( mean( var( argmax( windows(", 30, |dice| {
        chain(dice, &[reductions, reductions, &[steps::costly, steps::index]])
    });
}

#[test]
fn interleaved_channels() {
    reaching("stack( sum(", 30, |dice| {
        let shape = [dice.between(1, 5), dice.between(1, 150), dice.between(2, 5)];
        let ty = any_type(dice);
        let first = dice.between(0, 1);
        let mut chain = Chain::new(dice, ty, &shape[first..], TEMPORARY);
        for _ in 0..dice.between(1, 2) {
            chain.grow(dice, &[steps::channels, steps::channels, steps::channels, steps::shift]);
        }
        chain
    });
}

/// Code that is compiled for one call serves the next, which must not inherit its extents.
#[test]
fn one_kernel_with_other_extents_and_arguments() {
    let (reused, refused) = (Cell::new(0), Cell::new(0));
    campaign(30, |dice| {
        let (chain, seed) = (chain(dice, &[VIEWS, VIEWS, ARITHMETIC, UPDATES]), dice.bits());
        let layout = |shape: &[usize]| Layout::any(&mut Dice::new(seed), shape);
        let first = chain.case();
        first.check_into(layout)?;
        let kernel = Kernel::cached(&first.source).unwrap();
        for case in (0..4).filter_map(|_| chain.another_call(dice)) {
            if case.interpret().is_err() {
                refused.update(|count| count + 1);
                case.check_refusal()?;
                continue;
            }
            let before = kernel.cache_statistics();
            case.check_into(layout)?;
            reused.update(|count| count + usize::from(kernel.cache_statistics() == before));
        }
        Ok(())
    });
    let counts = (reused.get(), refused.get());
    assert!((counts.0 >= 20 && counts.1 >= 3) || !campaigns_are_whole(), "{counts:?}");
}
