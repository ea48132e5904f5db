//! Built kernels with tables, running values and loops give the JIT's bits, and report bad indices.

use crate::build::built;
use crate::harness::Sizes;
use crate::support::{Folder, has_tools, text};

const KERNELS: &str = include_str!("loops.fuse");

const fn sizes(rows: usize, cols: usize, n: usize, k: usize) -> [(&'static str, usize); 5] {
    [("rows", rows), ("cols", cols), ("n", n), ("k", k), ("pitch", cols + 5)]
}

/// The last has more row results than the stack holds, which must not be taken in chunks.
const SIZES: &[Sizes] =
    &[&sizes(3, 3, 0, 0), &sizes(7, 133, 1, 1), &sizes(70, 17, 5003, 6), &sizes(20_001, 3, 70, 3)];

const FAILING: &str = "
    kernel add_picks(total: mut f32[n], table: f32[m], at: i32[n]) { total = total + table[at]; }
    kernel count(bin: i8[n]) -> (counts: i64[4]) { counts = bincount(bin, length=4); }
    kernel clipped(table: f32[m], at: i32[n]) -> (y: f32[n]) { y = take(table, at, mode=\"clip\"); }";

#[test]
fn from_c_and_from_rust() {
    crate::built_kernels::check_from_c_and_rust(KERNELS, SIZES);
}

#[test]
fn on_aarch64() {
    crate::built_kernels::check_on_aarch64(KERNELS, SIZES);
}

#[test]
fn their_ptx_assembles_and_says_how_to_launch_it() {
    let folder = built(KERNELS, &["--target", "cuda"]);
    for module in folder.list("out").iter().filter(|_| has_tools(&["ptxas"])) {
        let module = format!("out/{module}");
        folder.run("ptxas", &["--warning-as-error", "-O1", "-arch", "sm_70", &module]);
    }
    let ptx = text(&folder.read("out/settle.ptx"));
    for step in ["// repeat ", "//     leave the loop if ", "//         launch nest", " swap "] {
        assert!(ptx.contains(step), "`{step}` is missing");
    }
}

#[test]
fn the_header_says_what_each_fault_means() {
    let header = text(&built(FAILING, &["--target", "neon"]).read("out/kernels.h"));
    let kernels = header.split_once("#endif\n\n").unwrap().1.split_once("\n#ifdef").unwrap().0;
    insta::assert_snapshot!(kernels);
}

#[test]
fn a_bad_index_is_returned_to_c_and_changes_no_input() {
    let user = "
        #include <fenv.h>
        #include <stdio.h>
        #include \"out/kernels.h\"
        int main(void) {
            float total[] = {1, 2, 3}, table[] = {10, 20};
            int32_t good[] = {0, -1, 1}, bad[] = {0, 2, 1};
            printf(\"%d \", add_picks(total, table, bad, 3, 2));
            printf(\"%d \", add_picks(total, table, good, 3, 2));
            fesetround(FE_UPWARD);
            printf(\"%d \", add_picks(total, table, bad, 3, 2));
            printf(\"%g %g %g\", total[0], total[1], total[2]);
        }";
    if has_tools(&["cc"]) {
        let folder = built(FAILING, &[]);
        folder.write("main.c", user);
        folder.run("cc", &["-Wall", "-Werror", "main.c", "out/libkernels.a", "-lm"]);
        assert_eq!(text(&folder.shell("./a.out").stdout), "1 0 1 11 22 23");
    }
}

#[test]
fn a_bad_index_is_an_error_in_rust() {
    let user = "
        include!(\"out/kernels.rs\");
        fn main() {
            let mut total = [1.0; 2];
            let error = add_picks(&mut total, &[10.0], &[0, -2], 2, 1).unwrap_err();
            assert!(matches!(error, ArgumentError::Fault { number: 1, .. }) && total == [1.0; 2]);
            add_picks(&mut total, &[10.0], &[0, -1], 2, 1).unwrap();
            println!(\"{total:?} {error}\");
        }";
    if has_tools(&["rustc"]) {
        let folder = built(FAILING, &[]);
        folder.write("main.rs", user);
        folder.run("rustc", &["--edition=2024", "-Lout", "main.rs"]);
        let printed = text(&folder.shell("./main").stdout);
        assert_eq!(printed, "[11.0, 11.0] `at` is out of range in `table[at]`");
    }
}

#[test]
fn the_command_names_a_bad_index_and_writes_no_file() {
    let folder = Folder::new();
    for target in ["native", "interp", "tile"] {
        for command in ["eval", "bench"] {
            let call =
                [command, "t[k]", "t=[1,2,3]", "k=[0,77]", "-o", "y.npy", "--target", target];
            folder.refuses(&call, 1, "77");
        }
    }
    assert!(folder.list(".").is_empty());
}
