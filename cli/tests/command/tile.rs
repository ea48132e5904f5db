//! `--target tile`.

use lanefuse::tile::Program;
use serde_json::Value;

use crate::support::{Folder, LANEFUSE, text};

#[test]
fn bench_and_the_profile_report_the_same_cycles() {
    let folder = Folder::new();
    let bench = |options: &str| -> Value {
        let command = format!("bench a*b a=f32[64,96] b=f32[96] --target tile --json {options}");
        serde_json::from_str(&folder.run(LANEFUSE, &Vec::from_iter(command.split(' ')))).unwrap()
    };
    let (one, four) = (bench("--tiles 1"), bench("--tiles 4 --machine mk1 --profile p.json"));
    let profile: Value = serde_json::from_slice(&folder.read("p.json")).unwrap();
    for figure in ["compute_cycles", "exchange_cycles", "peak_tile_bytes"] {
        assert!(four[figure].as_u64() > Some(0) && four[figure] == profile[figure], "{figure}");
    }
    assert_eq!(
        (&profile["machine"]["name"], &profile["machine"]["tiles"]),
        (&"Mk1".into(), &4.into())
    );
    assert!(four["compute_cycles"].as_u64() < one["compute_cycles"].as_u64());
    assert_eq!(one["exchange_cycles"], 0);
}

#[test]
fn eval_saves_a_page_and_can_clip() {
    let folder = Folder::new();
    let printed =
        folder.eval(&["f16(a)", "a=[1e6]", "--target=tile", "--clip-f16", "--profile=p.HTML"]);
    assert_eq!(printed, "[65504.0]");
    let page = text(&folder.read("p.HTML"));
    assert!(
        page.starts_with("<!doctype html>") && page.contains("f32tof16") && !page.contains("http")
    );
}

#[test]
fn options_that_would_do_nothing_are_refused() {
    let folder = Folder::new();
    folder.refuses(&["eval", "1", "--tiles", "4"], 2, "add `--target tile`");
    folder.refuses(&["eval", "1", "--profile", "p.json"], 2, "add `--target tile`");
    folder.refuses(&["eval", "1", "--target=tile", "--tiles=0"], 2, "--tiles");
    folder.refuses(&["eval", "1", "--target=tile", "--profile=p.txt"], 2, ".html");
    folder.refuses(
        &["eval", "1", "--target=tile", "--profile=no/p.json"],
        1,
        "cannot write `no/p.json`",
    );
    folder.refuses(&["build", "k.fuse", "-o", "out", "--target=tile", "--shared"], 2, "CPU");
}

#[test]
fn build_writes_a_program_for_each_kernel() {
    let folder = Folder::new();
    let source = "kernel twice(x: mut f32[n]) { x = 2 * x; }
        kernel total(x: f16[rows, n]) -> (s: f32[rows, 1]) { s = sum(x, axis=-1); }";
    folder.write("k.fuse", source);
    folder.run(LANEFUSE, &["build", "k.fuse", "-o", "tiles", "--target", "tile"]);
    assert_eq!(folder.list("tiles"), ["total.tile", "twice.tile"]);
    let program: Program = text(&folder.read("tiles/twice.tile")).parse().unwrap();
    assert_eq!(program.vertices[0].kind, "1D, in place");

    folder.run(LANEFUSE, &["build", "k.fuse", "-o", "both", "--target", "tile,portable"]);
    assert_eq!(folder.list("both"), ["k.h", "k.rs", "libk.a", "total.tile", "twice.tile"]);

    for (source, cause) in
        [("x + 1", "declares no kernel"), ("kernel k(x: mut f32[n]) { x = y; }", "k.fuse")]
    {
        folder.write("k.fuse", source);
        folder.refuses(&["build", "k.fuse", "-o", "none", "--target", "tile"], 1, cause);
    }
    assert!(!folder.path("none").exists());
}
