//! Kernels that can fail and kernels that repeat, through every way to call them.

use lanefuse::tile::Machine;
use lanefuse::{Error, ErrorKind, Kernel, Stage, Target, eval};

const ADD_PICKS: &str = "total = total + table[at];";

#[track_caller]
fn assert_names_the_index<T>(result: Result<T, Error>) {
    let error = result.map(drop).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Data);
    assert!(error.message().contains("77") && error.span().is_some(), "{error}");
}

#[test]
fn a_fault_does_not_outlast_its_call() {
    let (kernel, table) = (Kernel::parse(ADD_PICKS).unwrap(), [10, 20]);
    for target in [Target::Native, Target::Portable, Target::Interp, Target::Tile] {
        let mut total = [1, 2];
        let call = || kernel.call().target(target).input("table", &table);
        let mut add = call().input("at", &[0, 0]).inout("total", &mut total).prepare().unwrap();
        for _ in 0..2 {
            assert_names_the_index(call().input("at", &[0, 77]).inout("total", &mut total).run());
            call().input("at", &[0, -1]).inout("total", &mut total).run().unwrap();
            assert_names_the_index(add.run((&table, &[77, 1], &mut total)));
            assert!(add.run((&table, &[1, 0], &mut total)).unwrap().is_empty());
        }
        assert_eq!(total, [61, 62], "{target}");
    }
}

#[test]
fn a_prepared_call_may_become_one_that_can_fail() {
    let (kernel, table) = (Kernel::parse("table[at]").unwrap(), [10, 20]);
    let mut pick = kernel.call().input("table", &table).input("at", 0).prepare().unwrap();
    assert_names_the_index(pick.run((&table, &[1, 77])));
    assert_eq!(i32::try_from(pick.run((&table, 1)).unwrap()), Ok(20));
}

#[test]
fn no_caller_sees_the_status() {
    let (kernel, table) = (Kernel::parse("table[at]").unwrap(), [10, 20]);
    let call = |at| kernel.call().input("table", &table).input("at", at);
    assert_eq!(call(&[1, 0]).run().unwrap().len(), 1);
    assert_eq!(call(&[1, 0]).simulate(&Machine::mk2()).unwrap().0.len(), 1);
    assert_eq!(call(&[1, 0]).specialize().unwrap().outputs().len(), 1);
    assert_names_the_index(call(&[1, 77]).simulate(&Machine::mk2()));
    assert_names_the_index(eval!("table[at]", table = &table, at = &[77, 0]));

    let declared = "kernel pick(table: f32[m], at: u8[n]) -> (y: f32[n]) { y = table[at]; }";
    for target in [Target::Avx2, Target::Neon, Target::Cuda, Target::Tile] {
        let typed = Kernel::parse(declared).unwrap().specialize([], target).unwrap();
        assert_eq!(typed.outputs().len(), 1);
        typed.emit(Stage::Asm).unwrap();
    }
}

#[test]
fn a_new_count_or_a_new_long_table_does_not_recompile() {
    for body in ["x = x + 1;", "x = roll(x, 1) + 1;"] {
        let kernel = Kernel::parse(&format!("for _ in 0..n {{ {body} }}")).unwrap();
        let mut x = [0; 5];
        for n in [2, 0, 1, 3, -4, 100] {
            kernel.call().input("n", n).inout("x", &mut x).run().unwrap();
        }
        assert_eq!((x, kernel.cache_statistics().compilations), ([106; 5], 1), "{body}");
    }
    let kernel = Kernel::parse("y = table[at]; counts = bincount(at, length=n);").unwrap();
    for n in [2, 17, 300] {
        let table = vec![0f32; 257 + n];
        kernel.call().input("table", &table).input("at", &[0, 1]).input("n", n).run().unwrap();
    }
    assert_eq!(kernel.cache_statistics().compilations, 1);
}
