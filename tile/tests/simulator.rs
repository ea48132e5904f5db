//! Hand-written programs with hand-counted cycles, and one for each fault.

use lanefuse_tile::isa::{Class, Instruction, Opcode, Operand, Unit};
use lanefuse_tile::{
    Cause, Fault, HostWrite, Launch, LoadError, Machine, Phase, Place, Profile, Program, Simulator,
    Transfer,
};

const TILE: usize = 3;
/// The vertex state, in the first bank. The second bank starts at 16384 and the third at 32768.
const STATE: u32 = 1024;

fn assemble(code: &str) -> Program {
    format!(".vertex test\n{code}\nexit").parse().unwrap()
}

fn at(tile: usize, address: u32) -> Place {
    Place { tile, address }
}

/// Runs `code` with `words` as its state, and returns what they are afterwards. Each worker's
/// `mworker` is the address of a word of its own among them.
fn run_on(
    machine: &Machine,
    code: &str,
    workers: u32,
    words: &[u32],
) -> Result<(Vec<u32>, Profile), Fault> {
    let program = assemble(code);
    let mut chip = Simulator::new(machine, &program).unwrap();
    let mut bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    chip.write(&[HostWrite { to: at(TILE, STATE), bytes: &bytes }])?;
    let frames = (0..workers).map(|worker| STATE + 4 * worker).collect();
    chip.compute(0, &[Launch { tile: TILE, state: STATE, frames }])?;
    chip.read([(at(TILE, STATE), &mut bytes[..])])?;
    Ok((bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect(), chip.profile()))
}

fn run(code: &str, workers: u32, words: &[u32]) -> (Vec<u32>, u64) {
    let (words, profile) = run_on(&Machine::mk2(), code, workers, words).unwrap();
    (words, profile.cycles(Phase::Compute))
}

fn fault(code: &str, workers: u32) -> String {
    let machine = Machine { cycle_limit: 1000, ..Machine::mk1() };
    run_on(&machine, code, workers, &[0; 4]).unwrap_err().to_string()
}

/// The tile cycles of a vertex whose slowest worker takes this many of its own.
fn tile_cycles(worker_cycles: u64) -> u64 {
    11 + 6 * worker_cycles
}

fn bits<const N: usize>(floats: [f32; N]) -> Vec<u32> {
    floats.map(f32::to_bits).to_vec()
}

#[test]
fn a_worker_cycle_is_six_tile_cycles_however_many_run() {
    let code = "ld32 m0, mworker, 0 \n add m0, m0, 1 \n st32 m0, mworker, 0";
    assert_eq!(run(code, 1, &[7; 6]), (vec![8, 7, 7, 7, 7, 7], tile_cycles(4)));
    assert_eq!(run(code, 6, &[7; 6]), (vec![8; 6], tile_cycles(4)));
}

#[test]
fn a_step_lasts_as_long_as_its_slowest_worker() {
    let code = "ld32 m0, mworker, 0 \n again: \n brnzdec m0, again";
    assert_eq!(run(code, 3, &[2, 9, 0]).1, tile_cycles(1 + 10 + 1));
}

#[test]
fn repeating_costs_only_the_body() {
    let code = "ld32 m0, mvertex, 0
        rpt m0, done
            { add m1, m1, 5 ; fnop }
            { xor m2, m2, 1 ; fnop }
        done:
        st32 m1, mvertex, 0";
    assert_eq!(run(code, 1, &[100]), (vec![500], tile_cycles(2 + 100 * 2 + 2)));
    assert_eq!(run(code, 1, &[0]), (vec![0], tile_cycles(4)));
}

#[test]
fn both_halves_of_a_bundle_read_before_either_writes() {
    let code = "ld32 a0, mvertex, 0
        { ld32 a0, mvertex, 4 ; f32add a1, a0, a0 }
        { st32 a1, mvertex, 0 ; f32add a1, a0, a1 }
        st32 a1, mvertex, 4";
    assert_eq!(run(code, 1, &bits([1.0, 10.0])), (bits([2.0, 12.0]), tile_cycles(5)));
}

#[test]
fn a_bundle_lasts_as_long_as_its_slower_half() {
    let code = "ld64 a0:1, mvertex, 0 \n { nop ; f32div a0, a0, a1 } \n f32mul a0:1, a0:1, a1 \n st64 a0:1, mvertex, 0";
    assert_eq!(run(code, 1, &bits([6.0, 3.0])), (bits([6.0, 9.0]), tile_cycles(1 + 3 + 3)));
}

#[test]
fn a_combined_access_takes_one_cycle() {
    let code = "mov m1, 16384 \n mov m2, 32768 \n mov m0, mvertex
        ld64 a0:1, m0, 8
        st64 a0:1, m1, 0
        ld2xst64pace a0:1, m0, a2:3, m1, a0:1, m2
        f32add a0:1, a0:1, a2:3
        ld64 a2:3, m2, -8
        st64 a0:1, mvertex, 0
        st64 a2:3, m0, 0";
    assert_eq!(
        run(code, 1, &bits([1.0, 2.0, 30.0, 40.0])),
        (bits([31.0, 42.0, 30.0, 40.0]), tile_cycles(11))
    );
}

#[test]
fn interleaved_banks_alternate_every_eight_bytes() {
    let (machine, interleaved) = (Machine::mk2(), 13 << 14);
    let banks =
        [0, 8, 16384, interleaved, interleaved + 8, interleaved + 16384, interleaved + 32768];
    assert_eq!(banks.map(|address| machine.bank(address)), [0, 0, 1, 13, 14, 13, 15]);
    assert_eq!(machine.next_bank_boundary(1), 16384);
    assert_eq!(machine.next_bank_boundary(u64::from(interleaved) + 1), 15 << 14);
}

#[test]
fn f16_overflows_to_infinity_unless_the_machine_clips() {
    let code = "ld32 a0, mvertex, 0 \n f16add a0, a0, a0 \n st32 a0, mvertex, 0";
    let sum = |clip_f16| {
        run_on(&Machine { clip_f16, ..Machine::mk2() }, code, 1, &[0xfbff_7bff]).unwrap().0
    };
    assert_eq!((sum(false), sum(true)), (vec![0xfc00_7c00], vec![0xfbff_7bff]));
}

#[test]
fn transfers_cost_their_busiest_port() {
    let program = assemble("");
    let mut chip = Simulator::new(&Machine::mk2(), &program).unwrap();
    let bytes = [9; 2400];
    let to_tiles = |tiles| {
        Vec::from_iter((0..tiles).map(|tile| HostWrite { to: at(tile, STATE), bytes: &bytes }))
    };
    chip.write(&to_tiles(1)).unwrap();
    chip.write(&to_tiles(10)).unwrap();
    let copy = |from, to| Transfer {
        from: at(from, STATE),
        to: at(to, 4096 * (1 + from as u32)),
        bytes: 400,
    };
    chip.exchange(&[copy(0, 20), copy(0, 21), copy(0, 22)]).unwrap();
    chip.exchange(&[copy(0, 20), copy(1, 20), copy(2, 20)]).unwrap();
    let cycles: Vec<u64> = chip.profile().steps.iter().map(|step| step.cycles).collect();
    assert_eq!(
        cycles,
        [90, 100 + 2400 / 4, 90, 100 + 24_000 / 24, 90, 100 + 400 / 4, 90, 100 + 1200 / 4]
    );
    let mut arrived = [0; 400];
    chip.read([(at(22, 4096), &mut arrived[..])]).unwrap();
    assert_eq!(arrived, [9; 400]);
    assert_eq!(
        chip.read([(at(22, 4097), &mut arrived[..])]).unwrap_err().cause,
        Cause::Unwritten { address: 4496 }
    );
    assert_eq!(
        chip.exchange(&[copy(0, 1472)]).unwrap_err().to_string(),
        "tile 1472: the chip has only 1472 tiles"
    );
}

#[test]
fn faults_name_the_tile_the_worker_and_the_instruction() {
    let cases = [
        (
            "ld32 m0, mzero, 262144",
            "bundle 0 `ld32 m0, mzero, 262144`: address 0x40000 is outside the tile's memory",
        ),
        (
            "ld64 a0:1, mvertex, 4",
            "bundle 0 `ld64 a0:1, mvertex, 4`: address 0x404 is not aligned to 8 bytes",
        ),
        (
            "ldz8 m0, mvertex, 16",
            "bundle 0 `ldz8 m0, mvertex, 16`: address 0x410 is read before anything has written it",
        ),
        (
            "st32 m0, mzero, 4",
            "bundle 0 `st32 m0, mzero, 4`: address 0x4 holds the program, which cannot be written",
        ),
        (
            "mov m0, 1024 \n mov m1, 1032 \n ld2x64pace a0:1, m0, a2:3, m1",
            "bundle 2 `ld2x64pace a0:1, m0, a2:3, m1`: addresses 0x400 and 0x408 are in one bank, which serves one access a cycle",
        ),
        (
            "forever: \n br forever",
            "bundle 0 `br L0`: the worker is still running after 1000 cycles",
        ),
        (
            "mov m0, 4096 \n rpt m0, end \n { nop ; fnop } \n end:",
            "bundle 1 `rpt m0, L3`: `rpt` cannot repeat 4096 times; the most is 4095",
        ),
    ];
    for (code, message) in cases {
        assert_eq!(fault(code, 1), format!("tile 3, worker 0, {message}"));
    }
    assert_eq!(
        fault("st32 m0, mvertex, 8", 2),
        "tile 3, worker 1, bundle 0 `st32 m0, mvertex, 8`: worker 0 writes the word at 0x408 in the same step"
    );
    assert_eq!(fault("", 7), "tile 3: a step launches a tile once, with at most 6 workers");
}

#[test]
fn a_machine_refuses_what_it_cannot_hold() {
    let long = assemble(&format!("rpt m0, end \n {} end:", "{ nop ; fnop }\n".repeat(257)));
    let refusal = |machine| Simulator::new(&machine, &long).err().unwrap();
    assert_eq!(
        refusal(Machine::mk2()).to_string(),
        "bundle 0: `rpt` repeats at most 256 bundles; loop with `brnzdec`"
    );
    let small = Machine { tile_bytes: 2000, max_repeat_bundles: 300, ..Machine::mk2() };
    assert_eq!(refusal(small), LoadError::TooLarge { needed: 4 * (2 + 2 * 257), available: 2000 });
    assert_eq!(refusal(Machine { workers: 0, ..Machine::mk2() }), LoadError::Figure("workers"));
    let slow = Machine { exchange_latency: u64::MAX, ..Machine::mk2() };
    assert_eq!(refusal(slow), LoadError::Figure("exchange_latency"));
}

#[test]
fn every_instruction_prints_and_parses_back() {
    let mut program: Program =
        ".data 1 0xffffffff\n.vertex all\n.kind 1D, in place\n.state 4 x.address\n.worker 8 end0\n.banked x.address\n.frame 16\nexit"
            .parse()
            .unwrap();
    for &opcode in Opcode::ALL.iter().filter(|&&opcode| opcode != Opcode::Repeat) {
        let operands = (0..).zip(opcode.info().slots).map(|(k, slot)| match slot.class {
            Class::Main | Class::Word => Operand::Main(k),
            Class::Aux => Operand::Aux(k),
            Class::Pair | Class::Vector => Operand::Pair(k & !1),
            Class::Immediate | Class::MainOrImmediate => Operand::Immediate(-8),
            Class::Label => Operand::Label(1),
        });
        program.code.insert(0, Instruction::new(opcode, Vec::from_iter(operands)).into());
    }
    assert_eq!(program.to_string().parse(), Ok(program.clone()));
    let saved_on_windows = format!("\u{feff}{}", program.to_string().replace('\n', " # note\r\n"));
    assert_eq!(saved_on_windows.parse(), Ok(program));
}

#[test]
fn the_assembler_names_the_line_and_the_cause() {
    let cases = [
        ("f32frob a0, a0", "`f32frob` is not an instruction"),
        ("add m0, m12, 1", "`m12` is not a register, a number or a label"),
        ("add m0, m1", "`add` takes 3 operands"),
        ("add mzero, m1, 1", "`add` needs a main register to write, not `mzero`"),
        ("mov m0, 2000000", "`mov` needs a main register or a 20-bit number, not `2000000`"),
        ("{ fnop ; nop }", "a bundle is one main instruction and then one aux instruction"),
        ("{ ld32 a1, m0, 0 ; vmov a0:1, azero }", "the bundle writes one register twice"),
        ("rpt m0, end \n nop \n end:", "`rpt` repeats only full bundles without branches"),
        (".stack 8", "`.stack` is not a directive"),
    ];
    for (code, reason) in cases {
        let error = format!(".vertex test\n{code}\nexit").parse::<Program>().unwrap_err();
        assert!(error.line == 2 && error.reason.starts_with(reason), "{error}");
    }
    let error = ".vertex test\nnop".parse::<Program>().unwrap_err();
    assert_eq!(error.to_string(), "line 2: vertex `test` must end with `exit` or `br`");
}

#[test]
fn formulas_give_the_bits_of_the_shared_operations() {
    use lanefuse_ir::{Scalar, Type};
    let values = [0.0, -0.0, 1.5, -2.25, 1e-7, 1e-41, 65520.0, -3e9, 1e30, f64::INFINITY, f64::NAN];
    for &opcode in Opcode::ALL.iter().filter(|opcode| opcode.info().unit == Unit::Aux) {
        let Some((op, from, to)) = opcode.info().computes else { continue };
        for k in 0..values.len().pow(3) {
            let operands = [1, 11, 121].map(|step| Scalar::from_float(from, values[k / step % 11]));
            let expected = if from == to && from == Type::F16 {
                op.evaluate(Type::F64, &operands.map(|x| x.cast(Type::F64))[..2]).cast(to)
            } else {
                op.evaluate(to, &operands[..op.arity()])
            };
            let found = Scalar::from_bits(to, opcode.evaluate(operands.map(Scalar::bits), false));
            assert!(
                found == expected || found.is_nan() && expected.is_nan(),
                "{opcode:?} of {operands:?}"
            );
        }
    }
}

#[test]
fn a_profile_counts_each_line_and_keeps_names_as_text() {
    let (_, mut profile) = run_on(&Machine::mk2(), "{ nop ; f32exp a0, a0 }", 2, &[0]).unwrap();
    profile.program.vertices[0].name = "</script><b>".into();
    let json: serde_json::Value = serde_json::from_str(&profile.to_json()).unwrap();
    assert_eq!(json["vertices"][0]["lines"][0]["worker_cycles"], 2 * 3);
    assert_eq!(json["instructions"], 2 * 2);
    assert_eq!(json["tiles"][TILE]["compute_cycles"], tile_cycles(4));
    assert_eq!(json["peak_tile_bytes"], 3 * 4 + 4);
    assert_eq!(json["steps"][3]["start"], 90 + 101 + 90);
    let html = profile.to_html();
    assert!(html.contains(r"\u003c/script>\u003cb>") && html.matches("</script>").count() == 2);
}
