//! Every way to call a kernel from Rust, on one thread, beside `lanefuse bench` and beside the Rust
//! that users would otherwise write.
//!
//! `cargo bench -p lanefuse-cli -- [overhead | KERNEL]` prints Markdown tables. It needs `cc`, to
//! link a shared library.

mod cases;
mod overhead;
mod routes;
mod timing;

use anyhow::Result;

fn main() -> Result<()> {
    let filter = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    // `eval!` takes no limit on threads.
    rayon_core::ThreadPoolBuilder::new().num_threads(1).build_global()?;
    if "overhead".contains(&filter) {
        overhead::print()?;
    }
    let cases: Vec<_> = cases::ALL.iter().filter(|case| case.name.contains(&filter)).collect();
    if !cases.is_empty() {
        routes::print(&cases)?;
    }
    Ok(())
}
