//! What the campaigns over scripts share.

use std::sync::Mutex;

use lanefuse::Type;
use lanefuse_tests::differential::choices::{any_shape, any_type};
use lanefuse_tests::differential::{
    Case, Chain, Dice, Failure, Layout, Step, campaign, campaign_over, campaigns_are_whole,
};

/// The most elements in an input, and in a temporary.
const INPUT: usize = 1500;
pub const TEMPORARY: usize = 20_000;

/// A chain with no statement yet.
pub fn start(dice: &mut Dice) -> Chain {
    let rank = dice.pick(&[1, 2, 2, 2, 3, 3, 4]);
    let mut shape = any_shape(dice, rank, INPUT);
    if dice.one_in(8) {
        shape = vec![dice.between(2, 35); 2];
    }
    let ty = if dice.one_in(2) { dice.pick(&[Type::F32, Type::I32]) } else { any_type(dice) };
    Chain::new(dice, ty, &shape, TEMPORARY)
}

/// A few statements, each from one of some kinds of step.
pub fn chain(dice: &mut Dice, kinds: &[&[Step]]) -> Chain {
    let mut chain = start(dice);
    for _ in 0..dice.between(2, 5) {
        let steps = dice.pick(kinds);
        chain.grow(dice, steps);
    }
    chain
}

/// Checks a case as a script, or as a kernel whose extents are numbers or names.
pub fn check(dice: &mut Dice, case: Case) -> Result<(), Failure> {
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

/// Space-separated texts, each of which some script or its plan must have.
struct Wanted<'t>(Mutex<Vec<&'t str>>);

impl Wanted<'_> {
    fn during(texts: &str, run: impl FnOnce(&Wanted<'_>)) {
        let wanted = Wanted(Mutex::new(texts.split_whitespace().collect()));
        run(&wanted);
        let missing = wanted.0.into_inner().unwrap();
        assert!(missing.is_empty() || !campaigns_are_whole(), "no script or plan has {missing:?}");
    }

    fn check(&self, dice: &mut Dice, case: Case) -> Result<(), Failure> {
        let mut missing = self.0.lock().unwrap().clone();
        missing.retain(|text| !case.source.contains(text));
        check(dice, case.clone())?;
        if !missing.is_empty() {
            let plan = case.plan();
            missing.retain(|text| !plan.contains(text));
        }
        *self.0.lock().unwrap() = missing;
        Ok(())
    }
}

/// Runs a campaign, whose scripts and plans must have had each of some space-separated texts.
pub fn reaching(texts: &str, cases: usize, grow: impl Fn(&mut Dice) -> Chain) {
    Wanted::during(texts, |wanted| {
        campaign(cases, |dice| {
            let case = grow(dice).case();
            wanted.check(dice, case)
        })
    });
}

/// The same, for a case made from each of some `items`, so many `times` over. A script may refuse
/// arrays that are empty.
pub fn each_reaching<T: Copy>(
    texts: &str,
    items: &[T],
    times: usize,
    make: impl Fn(&mut Dice, T) -> Case,
) {
    Wanted::during(texts, |wanted| {
        campaign_over(items, times, |dice, item| {
            let case = make(dice, item);
            let has_empty = case.arrays.iter().any(|(_, data)| data.values.is_empty());
            match has_empty && case.interpret().is_err() {
                true => case.check_refusal(),
                false => wanted.check(dice, case),
            }
        })
    });
}

/// As [`each_reaching`], with nothing to reach.
pub fn each<T: Copy>(items: &[T], times: usize, make: impl Fn(&mut Dice, T) -> Case) {
    each_reaching("", items, times, make);
}
