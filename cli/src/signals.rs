//! Keeps signals from leaving half-written files behind, or ending the command unexplained.

use std::ffi::{CString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

/// The path of the latest temporary file. It is never freed, since a handler may be reading it.
static UNFINISHED: AtomicPtr<c_char> = AtomicPtr::new(ptr::null_mut());

/// Makes passing a limit on file size an error like a full disk, which is cleaned up after.
pub fn survive_file_size_limits() {
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

/// Makes it an error, and not a crash, to read past the end of a file that has shrunk.
pub fn report_truncated_mappings() {
    extern "C" fn report(_: c_int) {
        const MESSAGE: &[u8] = b"error: another program changed an input while it was in use, or \
            its disk failed; run again when that has finished\n";
        // SAFETY: the message is that long, and both calls are allowed in a handler.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(1);
        }
    }
    // SAFETY: the handler makes only calls that are allowed in one.
    unsafe { libc::signal(libc::SIGBUS, report as *const () as usize) };
}

/// Has the file at `path` removed if the process is interrupted.
pub fn remove_if_interrupted(path: &Path) {
    let path = CString::new(path.as_os_str().as_bytes()).expect("a file's path holds no NUL");
    UNFINISHED.store(path.into_raw(), Ordering::Release);
    // SAFETY: the handler makes only calls that are allowed in one.
    unsafe {
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            // What the caller ignores, as `nohup` does, stays ignored.
            if libc::signal(signal, remove_and_end as *const () as usize) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

extern "C" fn remove_and_end(signal: c_int) {
    // SAFETY: a C string was stored before this handler was installed.
    unsafe {
        libc::unlink(UNFINISHED.load(Ordering::Acquire));
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
