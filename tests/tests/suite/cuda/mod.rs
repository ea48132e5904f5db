//! The target `cuda`: its PTX assembles, and its launcher works on a GPU or on the mock driver.

mod assemble;
mod device;
#[cfg(target_os = "linux")]
mod mock;
mod threads;
