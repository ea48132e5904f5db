//! What the fuzzers in `fuzz/` do with one input. The tests do the same with seeded samples.
//!
//! Each kind of text has a `sample`, which is often sound, and a `check`, which says whether a text
//! was accepted and panics if the product misbehaves.

pub mod assembly;
pub mod programs;
pub mod source;
pub mod value;

use crate::differential::Dice;

/// Now and then replaces a few bytes of `text` with one of `pieces`.
fn damage(dice: &mut Dice, mut text: String, pieces: &[&str]) -> String {
    while dice.one_in(4) {
        let at = text.floor_char_boundary(dice.between(0, text.len()));
        let end = text.floor_char_boundary(at + dice.between(0, 2));
        text.replace_range(at..end, dice.pick(pieces));
    }
    text
}

/// From `least` to `most` items with `separator` between them.
fn several(
    dice: &mut Dice,
    [least, most]: [usize; 2],
    separator: &str,
    mut item: impl FnMut(&mut Dice) -> String,
) -> String {
    (0..dice.between(least, most)).map(|_| item(dice)).collect::<Vec<_>>().join(separator)
}
