//! The manual's list of functions is the compiler's.

use std::path::Path;

use lanefuse::Function;

const HEADING: &str = "\n## All functions\n";

fn row(function: &Function) -> String {
    let aliases = function.aliases.iter().map(|alias| format!(", `{alias}`"));
    let names = format!("`{}`{}", function.usage(), aliases.collect::<String>());
    let bound = function.ulp_bound().map_or(String::new(), |ulp| ulp.to_string());
    let summary = function.summary.replace('|', "\\|");
    format!("| {names} | {} | {bound} | {summary} |\n", function.accepts())
}

fn tables() -> String {
    let table = |group: &[Function]| {
        let rows: String = group.iter().map(row).collect();
        format!(
            "\n### {}\n\n| Function | Takes | ULP | Result |\n|---|---|--:|---|\n{rows}",
            group[0].group
        )
    };
    Function::all().chunk_by(|a, b| a.group == b.group).map(table).collect()
}

#[test]
fn the_function_tables_are_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/functions.md");
    let manual = std::fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let (prose, _) = manual.split_once(HEADING).expect("the manual lists all functions");
    let current = format!("{prose}{HEADING}{}", tables());
    if std::env::var_os("LANEFUSE_UPDATE_MANUAL").is_some() {
        std::fs::write(&path, current).unwrap();
    } else {
        assert!(
            manual == current,
            "docs/functions.md is stale; rerun with LANEFUSE_UPDATE_MANUAL=1"
        );
    }
}

#[test]
fn the_tile_page_lists_every_instruction() {
    let words: Vec<_> = include_str!("../../../docs/tile.md").split([' ', '`']).collect();
    let mut names = lanefuse_tile::isa::Opcode::ALL.iter().map(|opcode| opcode.info().name);
    assert_eq!(names.find(|name| !words.contains(name)), None);
}
