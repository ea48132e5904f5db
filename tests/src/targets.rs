//! Which targets the tests run on.

use std::io::Write;
use std::sync::LazyLock;

use lanefuse::Target;

/// Tells whoever runs the tests that something was left out. The test harness does not hide this.
pub fn notice(text: &str) {
    writeln!(std::io::stderr(), "notice: {text}").expect("standard error is open");
}

/// A [`notice`] that a program is not installed, or a failure where `LANEFUSE_REQUIRE_TOOLS` is set.
pub fn lacks_tool(text: &str) {
    assert!(std::env::var_os("LANEFUSE_REQUIRE_TOOLS").is_none(), "{text}");
    notice(text);
}

/// The targets that are compared with the interpreter: those that `LANEFUSE_TEST_TARGETS` names,
/// separated by commas, or else the tile simulator and every CPU target that this machine has.
pub fn targets() -> &'static [Target] {
    static TARGETS: LazyLock<Vec<Target>> = LazyLock::new(|| {
        if let Ok(names) = std::env::var("LANEFUSE_TEST_TARGETS") {
            return names.split(',').map(|name| name.parse().expect("a target")).collect();
        }
        let (present, absent): (Vec<Target>, _) =
            Target::CPU.iter().partition(|x| x.is_available());
        for target in absent {
            notice(&format!("this machine cannot run `{target}`, so it is not tested"));
        }
        present.into_iter().chain([Target::Tile]).collect()
    });
    &TARGETS
}

/// The interpreter and then the [`targets`], for tests with a reference of their own.
pub fn interpreter_and_targets() -> impl Iterator<Item = Target> {
    std::iter::once(Target::Interp).chain(targets().iter().copied())
}
