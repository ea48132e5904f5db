//! A scratch folder to run commands in.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Output};

use tempfile::TempDir;

pub const LANEFUSE: &str = env!("CARGO_BIN_EXE_lanefuse");

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The names in a folder, hidden ones included.
    pub fn list(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(name)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.0);
        command
    }

    /// A shell that has `lanefuse` on its path.
    pub fn shell(&self, script: &str) -> Output {
        let folder = std::path::Path::new(LANEFUSE).parent().unwrap().display();
        let path = format!("{folder}:{}", std::env::var("PATH").unwrap());
        self.command("sh", &["-c", script]).env("PATH", path).output().unwrap()
    }

    /// What a program that must succeed prints.
    #[track_caller]
    pub fn run(&self, program: &str, arguments: &[&str]) -> String {
        let output = self.command(program, arguments).output().unwrap();
        assert!(output.status.success(), "{program} {arguments:?}: {}", text(&output.stderr));
        text(&output.stdout)
    }

    #[track_caller]
    pub fn eval(&self, arguments: &[&str]) -> String {
        self.run(LANEFUSE, &[&["eval"], arguments].concat())
    }

    /// Checks that `lanefuse` exits with `status`, prints no result, and mentions `cause`.
    #[track_caller]
    pub fn refuses(&self, arguments: &[&str], status: i32, cause: &str) {
        let output = self.command(LANEFUSE, arguments).output().unwrap();
        let message = text(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{arguments:?}: {message}");
        assert!(
            message.starts_with("error: ") && message.contains(cause),
            "{arguments:?}: {message}"
        );
        assert!(output.stdout.is_empty() && message.len() < 2000, "{arguments:?}: {message}");
    }
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end().to_owned()
}

/// Whether these programs are installed. If not, says what is skipped, or fails where
/// `LANEFUSE_REQUIRE_TOOLS` is set.
pub fn has_tools(programs: &[&str]) -> bool {
    let is_missing = |program: &&&str| Command::new(program).arg("--version").output().is_err();
    let Some(missing) = programs.iter().find(is_missing) else { return true };
    assert!(std::env::var_os("LANEFUSE_REQUIRE_TOOLS").is_none(), "`{missing}` is not installed");
    skip(&format!("`{missing}` is not installed"));
    false
}

/// Whether this is x86-64 Linux, from which the other platforms are emulated.
pub fn is_x86_linux() -> bool {
    let is_it = cfg!(all(target_arch = "x86_64", target_os = "linux"));
    if !is_it {
        skip("it needs x86-64 Linux");
    }
    is_it
}

fn skip(reason: &str) {
    // The test harness would swallow `eprintln!`.
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    io::stderr().write_all(format!("skipped {test}: {reason}\n").as_bytes()).unwrap();
}

/// A `.npy` file as NumPy's format description lays it out.
pub fn npy(version: u8, descr: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}");
    let width = if version == 1 { 2 } else { 4 };
    let length = (8 + width + header.len() + 1).next_multiple_of(64) - 8 - width;
    let header = format!("{header:padded$}\n", padded = length - 1);
    [b"\x93NUMPY", &[version, 0][..], &length.to_le_bytes()[..width], header.as_bytes(), data]
        .concat()
}

/// The file of `numpy.arange(n, dtype="i2").reshape(shape)`.
pub fn counting(count: i16, shape: &str) -> Vec<u8> {
    npy(1, "'<i2'", false, shape, &(0..count).flat_map(i16::to_le_bytes).collect::<Vec<_>>())
}
