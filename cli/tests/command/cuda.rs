//! The target `cuda`, as far as it works without a GPU.

use crate::support::{Folder, LANEFUSE, text};

const KERNELS: &str = "
    kernel scale(x: f32[rows, cols] stride pitch, größe: f32) -> (y: f32[rows, cols]) {
        y = x * größe;
    }
    kernel total(x: f64[n]) -> (s: f64[1]) { s = sum(x); }";

#[test]
fn build_writes_each_kernels_ptx() {
    let folder = Folder::new();
    folder.write("k.fuse", KERNELS);
    folder.run(LANEFUSE, &["build", "k.fuse", "-o", "out", "--target", "cuda"]);
    assert_eq!(folder.list("out"), ["scale.ptx", "total.ptx"]);
    let [scale, total] = ["out/scale.ptx", "out/total.ptx"].map(|name| text(&folder.read(name)));
    assert!(scale.is_ascii() && scale.contains("the stride along axis 0 of x: f32[rows, cols]"));
    assert!(total.contains(".entry nest1(") && total.contains("bytes of scratch memory"));

    folder.run(LANEFUSE, &["build", "k.fuse", "-o", "both", "--target", "cuda,portable"]);
    assert_eq!(folder.list("both"), ["k.h", "k.rs", "libk.a", "scale.ptx", "total.ptx"]);
}

#[test]
fn build_refuses_what_it_cannot_write() {
    let folder = Folder::new();
    let build = ["build", "k.fuse", "-o", "out", "--target", "cuda"];
    folder.write("k.fuse", "x + 1");
    folder.refuses(&build, 1, "declares no kernel");
    folder.write("k.fuse", KERNELS);
    folder.refuses(&[&build[..], &["--shared"]].concat(), 2, "a CPU's library");
    assert_eq!(folder.list(""), ["k.fuse"]);
}

#[test]
fn no_gpu_is_an_error() {
    for verb in ["eval", "bench"] {
        let folder = Folder::new();
        let mut command = folder.command(LANEFUSE, &[verb, "x + 1", "x=[1]", "--target", "cuda"]);
        let output = command.env("CUDA_VISIBLE_DEVICES", "").output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(text(&output.stderr).starts_with("error: `cuda` needs an NVIDIA"));
    }
}
