//! The progress bar. A run is kept long by an input that has not all arrived, so nothing is timed.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::process::{Child, Stdio};
use std::ptr::null_mut;

use crate::support::{Folder, LANEFUSE, counting, text};

const ERASE_LINE: &str = "\r\x1b[2K";

/// A pseudo-terminal: what is on its screen, and the device that a program writes to.
fn terminal() -> (File, File) {
    let (mut screen, mut device) = (0, 0);
    // SAFETY: both places can be written, and the rest may be null. The descriptors are then ours.
    unsafe {
        assert_eq!(libc::openpty(&mut screen, &mut device, null_mut(), null_mut(), null_mut()), 0);
        (File::from_raw_fd(screen), File::from_raw_fd(device))
    }
}

fn read_until(screen: &mut File, wanted: &str) -> String {
    let mut seen = Vec::new();
    while !seen.ends_with(wanted.as_bytes()) {
        let mut byte = [0];
        screen.read_exact(&mut byte).unwrap();
        seen.extend(byte);
    }
    String::from_utf8(seen).unwrap()
}

fn send(child: &mut Child, bytes: &[u8]) {
    child.stdin.as_mut().unwrap().write_all(bytes).unwrap();
}

#[test]
fn a_long_step_shows_on_a_terminal_alone_and_is_then_erased() {
    let folder = Folder::new();
    std::os::unix::fs::symlink("/dev/stdin", folder.path("x.npy")).unwrap();
    let file = counting(100, "(100,)");
    let (start, end) = file.split_at(file.len() - 50);
    let (mut screen, mut device) = terminal();

    let runs = [Stdio::piped(), device.try_clone().unwrap().into()].map(|stderr| {
        let mut command = folder.command(LANEFUSE, &["eval", "sum(x)", "x=x.npy"]);
        command.env("TERM", "xterm").env_remove("NO_COLOR");
        let streams = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr);
        let mut child = streams.spawn().unwrap();
        send(&mut child, start);
        child
    });
    assert!(read_until(&mut screen, "150 B/200 B").starts_with("reading "));
    // By a later frame, the run into a pipe has been waiting for long enough too.
    read_until(&mut screen, "150 B/200 B");

    for mut child in runs {
        send(&mut child, end);
        let output = child.wait_with_output().unwrap();
        assert_eq!((text(&output.stdout), text(&output.stderr)), ("4950".into(), "".into()));
    }
    device.write_all(b"$").unwrap();
    assert!(read_until(&mut screen, "$").ends_with(&format!("{ERASE_LINE}$")));
}
