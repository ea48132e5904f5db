//! Tile assembly: what assembles also prints, reads back, and runs to its end or to a fault.

use lanefuse_tile::isa::{Class, Opcode, Unit};
use lanefuse_tile::{HostWrite, Launch, Machine, Place, Program, Simulator};

use super::{damage, several};
use crate::differential::Dice;

const DIRECTIVES: [&str; 8] = [
    ".data 1 0xffffffff",
    ".kind 1D, in place",
    ".state 4 x.address",
    ".worker 8 end0",
    ".banked x y",
    ".frame 16",
    "exit\n.vertex next",
    "# a comment",
];
const DAMAGE: &[&str] = &["{", "}", ";", ",", ":", ".", "#", "\n", "\r", " ", "-", "9", "é", "0x"];

/// A program with a loop.
pub fn sample(dice: &mut Dice) -> String {
    let bundle = |dice: &mut Dice| {
        let main = dice.pick(&[Unit::Main, Unit::Memory]);
        format!("{{ {} ; {} }}", instruction(dice, main), instruction(dice, Unit::Aux))
    };
    let line = |dice: &mut Dice| match dice.between(0, 5) {
        0 => dice.pick(&DIRECTIVES).into(),
        1 => bundle(dice),
        k => instruction(dice, [Unit::Main, Unit::Memory, Unit::Aux, Unit::Control][k - 2]),
    };
    let [before, after] = [(); 2].map(|()| several(dice, [0, 4], "\n", line));
    let body = several(dice, [1, 2], "\n", bundle);
    let text = format!(
        ".vertex first\nstart:\nmov m0, 3\nmov m1, mvertex\nmov m2, mworker\n{before}\n\
         rpt m0, done\n{body}\ndone:\n{after}\nexit"
    );
    damage(dice, text, DAMAGE)
}

fn instruction(dice: &mut Dice, unit: Unit) -> String {
    let opcodes: Vec<_> = Opcode::ALL.iter().filter(|it| it.info().unit == unit).collect();
    let info = dice.pick(&opcodes).info();
    let operands = info.slots.iter().map(|slot| {
        dice.word(match slot.class {
            Class::Main if slot.writes => "m1 m2 m11",
            Class::Main => "m1 m2 mzero mvertex mworker",
            Class::MainOrImmediate => "m0 m1 0 -1 33",
            Class::Aux => "a0 a3 a7",
            Class::Word => "m0 a5",
            Class::Pair => "a0:1 a2:3 a4:5 a6:7",
            Class::Vector => "a1 a2:3 a4:5",
            Class::Immediate => "0 8 8 -8 4 0xfffff",
            Class::Label => "start done",
        })
    });
    format!("{} {}", info.name, operands.collect::<Vec<_>>().join(", "))
}

/// Whether `text` is a program.
pub fn check(text: &str) -> bool {
    match text.parse::<Program>() {
        Ok(program) => {
            assert_eq!(program.to_string().parse().as_ref(), Ok(&program));
            simulate(&program);
            true
        }
        Err(error) => {
            assert!((1..=text.lines().count()).contains(&error.line), "{error}");
            false
        }
    }
}

fn simulate(program: &Program) {
    let machine = Machine { cycle_limit: 1000, max_repeat_count: 100, ..Machine::mk2() };
    let Ok(mut chip) = Simulator::new(&machine, program) else { return };
    let [state, frame] = [4, 5].map(|bank| bank * machine.bank_bytes);
    let bytes: Vec<u8> = (0..=255).collect();
    for address in [state, frame] {
        let written = chip.write(&[HostWrite { to: Place { tile: 0, address }, bytes: &bytes }]);
        assert_eq!(written.is_ok(), program.bytes() <= address.into());
    }
    let launch = [Launch { tile: 0, state, frames: vec![frame, frame + 128] }];
    for vertex in 0..program.vertices.len() {
        if let Err(fault) = chip.compute(vertex, &launch) {
            assert!(fault.site.as_ref().is_some_and(|it| it.place < program.code.len()), "{fault}");
        }
    }
    assert!(chip.profile().to_json().starts_with('{'));
}
