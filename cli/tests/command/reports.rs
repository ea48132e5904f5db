//! What the commands print.

use lanefuse::{Function, Kernel, Stage, Target};
use serde_json::Value;

use crate::support::{Folder, LANEFUSE, counting};

#[test]
fn long_results_are_abridged() {
    let folder = Folder::new();
    assert_eq!(folder.eval(&["index()", "--shape", "1001"]), "[0, 1, 2, ..., 998, 999, 1000]");
    assert!(!folder.eval(&["index()", "--shape", "1000"]).contains("..."));
    insta::assert_snapshot!(folder.eval(&["index()", "--shape", "2,1000"]), @r"
    [[0, 1, 2, ..., 997, 998, 999],
     [1000, 1001, 1002, ..., 1997, 1998, 1999]]
    ");
    assert!(folder.eval(&["index()", "--shape", &"2,".repeat(18)]).len() < 50_000);
}

#[test]
fn bench_prints_one_object() {
    let folder = Folder::new();
    folder.write("x.npy", counting(12, "(3, 4)"));
    let source = "p = p + a; y = x * a;";
    let arguments =
        ["bench", source, "x=x.npy[:,:2]", "p=f32[64]", "a=i8", "--threads=1", "--json"];
    let report: Value = serde_json::from_str(&folder.run(LANEFUSE, &arguments)).unwrap();
    assert!(report["run_ns"].as_f64() > Some(0.0) && report["compile_ns"].as_f64() > Some(0.0));
    assert_eq!(report["target"], Target::Native.resolve().name());
    assert_eq!(report["threads"], 1);
}

#[test]
fn bench_saves_the_outputs_of_one_call() {
    let folder = Folder::new();
    folder.run(LANEFUSE, &["bench", "p = p + 1", "p=[1,2]", "-o", "p.npy"]);
    assert_eq!(folder.eval(&["p", "p=p.npy"]), "[2, 3]");
}

#[test]
fn emit_prints_the_librarys_text_for_targets_that_need_not_run() {
    let kernel = Kernel::parse("a * x").unwrap();
    for target in [Target::Avx512, Target::Neon] {
        let specialized = kernel.specialize([("a", "f32"), ("x", "f32[8,64]")], target).unwrap();
        for &stage in Stage::ALL {
            let options = ["--stage", stage.name(), "--target", target.name()];
            let arguments = [&["emit", "a * x", "a=f32", "x=f32[8,64]"][..], &options].concat();
            let expected = specialized.emit(stage).unwrap();
            assert_eq!(Folder::new().run(LANEFUSE, &arguments), expected.trim_end());
        }
    }
}

#[test]
fn listings_are_complete() {
    let folder = Folder::new();
    let ops = folder.run(LANEFUSE, &["ops"]);
    assert!(Function::all().iter().all(|function| ops.contains(&function.usage())));
    assert!(folder.run(LANEFUSE, &["ops", "sigm"]).contains("3 ULP"));
    folder.refuses(&["ops", "gelu"], 1, "gelu_tanh");

    let targets = folder.run(LANEFUSE, &["targets"]);
    for target in Target::ALL {
        let row = targets.lines().find(|row| row.starts_with(&format!("{target} "))).unwrap();
        assert_eq!(row.contains(" yes"), target.is_available());
    }
    assert!(folder.run(LANEFUSE, &["completions", "bash"]).contains("avx512"));
}
