//! A progress bar on standard error, for steps that turn out to be long.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const PATIENCE: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

/// Does `work`, which advances the bar through `bytes`. Without `bytes` the bar is a spinner.
pub fn show<T>(what: &str, bytes: Option<usize>, work: impl FnOnce(&ProgressBar) -> T) -> T {
    let bar = ProgressBar::with_draw_target(bytes.map(|n| n as u64), ProgressDrawTarget::hidden());
    if !io::stderr().is_terminal() {
        return work(&bar);
    }
    let template = match bytes {
        Some(_) => "{msg} {wide_bar} {bytes}/{total_bytes}",
        None => "{msg} {spinner} {elapsed}",
    };
    bar.set_style(ProgressStyle::with_template(template).expect("the templates are valid"));
    bar.set_message(what.to_owned());
    thread::scope(|scope| {
        let (_working, finished) = mpsc::channel::<()>();
        let bar = &bar;
        // If no thread can start, the work goes on without a bar.
        let _ = thread::Builder::new().spawn_scoped(scope, move || {
            let still_working =
                |wait| finished.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
            if still_working(PATIENCE) {
                bar.set_draw_target(ProgressDrawTarget::stderr());
                while still_working(TICK) {
                    bar.tick();
                }
            }
            bar.finish_and_clear();
        });
        work(bar)
    })
}
