//! Every target against the interpreter, on a program that the bytes choose.

#![no_main]

use lanefuse_tests::differential::Dice;
use lanefuse_tests::fuzz::programs::check;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| check(&mut Dice::loaded(bytes)).unwrap());
