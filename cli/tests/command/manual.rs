//! The commands that the manual and `--help` show.

use std::fs;
use std::path::Path;

use crate::support::{Folder, LANEFUSE, has_tools, text};

/// Runs a page's `console` blocks in one folder, and compares what each command prints. A block
/// with `file=NAME` after its language is first saved under that name.
fn follow(page: &str) {
    let page = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(page));
    let (page, folder, mut commands) = (page.unwrap(), Folder::new(), 0);
    for block in page.split("```").skip(1).step_by(2) {
        let (info, body) = block.split_once('\n').unwrap();
        if let Some((_, name)) = info.split_once(" file=") {
            folder.write(name, body);
        }
        for exchange in format!("\n{body}").split("\n$ ").skip(1).filter(|_| info == "console") {
            let (command, expected) = exchange.split_once('\n').unwrap_or((exchange, ""));
            let script = command.replace("cargo run --release --", "lanefuse");
            let printed = text(&folder.shell(&format!("exec 2>&1; {script}")).stdout);
            assert_eq!(printed, expected.trim_end(), "{command}");
            commands += 1;
        }
    }
    assert!(commands > 0);
}

#[test]
fn the_readme_is_true() {
    follow("README.md");
}

#[test]
fn the_command_line_page_is_true() {
    follow("docs/command-line.md");
}

#[test]
fn the_ahead_of_time_page_is_true() {
    if has_tools(&["cc"]) {
        follow("docs/ahead-of-time.md");
    }
}

#[test]
fn the_tile_page_is_true() {
    follow("docs/tile.md");
}

#[test]
fn the_examples_in_the_help_run() {
    let folder = Folder::new();
    folder.write("kernels.fuse", "kernel twice(x: mut f32[n]) { x = 2 * x; }");
    for topic in [&[][..], &["eval"], &["bench"], &["emit"], &["build"]] {
        let help = folder.run(LANEFUSE, &[topic, &["--help"]].concat());
        let examples: Vec<_> =
            help.lines().filter(|line| line.starts_with("  lanefuse ")).collect();
        assert!(!examples.is_empty());
        for example in examples {
            let output = folder.shell(example);
            assert!(output.status.success(), "{example}: {}", text(&output.stderr));
        }
    }
}

#[test]
fn the_page_for_newcomers_is_true() {
    follow("docs/coming-from.md");
}
