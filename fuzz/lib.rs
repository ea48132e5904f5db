//! What the fuzzers of text have in common.

use lanefuse_tests::differential::Dice;

/// Changes the first `size` bytes of `buffer`, and gives the new size.
///
/// Now and then it starts afresh from a `sample`, so there is no corpus or dictionary to keep.
pub fn mutate(
    buffer: &mut [u8],
    size: usize,
    max_size: usize,
    seed: u32,
    sample: fn(&mut Dice) -> String,
) -> usize {
    let dice = &mut Dice::new(seed.into());
    match dice.one_in(16).then(|| sample(dice)) {
        Some(text) if text.len() <= max_size => {
            buffer[..text.len()].copy_from_slice(text.as_bytes());
            text.len()
        }
        _ => libfuzzer_sys::fuzzer_mutate(buffer, size, max_size),
    }
}
