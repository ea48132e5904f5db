//! Whether PTX can run on this machine.

/// What this machine lacks, if anything. The driver is asked once.
#[cfg(feature = "cuda")]
pub(crate) fn missing_feature() -> Option<&'static str> {
    use cudarc::driver::sys::{CUresult, is_culib_present};
    use cudarc::driver::{CudaContext, DriverError};

    static MISSING: std::sync::OnceLock<Option<&'static str>> = std::sync::OnceLock::new();
    *MISSING.get_or_init(|| {
        // SAFETY: this loads the system's CUDA driver, whose initialisers are safe to run.
        if !unsafe { is_culib_present() } {
            return Some("an NVIDIA driver");
        }
        match CudaContext::device_count() {
            Ok(1..) => None,
            Ok(_) | Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => Some("an NVIDIA GPU"),
            Err(_) => Some("a working NVIDIA driver (see `nvidia-smi`)"),
        }
    })
}

#[cfg(not(feature = "cuda"))]
pub(crate) fn missing_feature() -> Option<&'static str> {
    Some("a build of lanefuse with its feature `cuda`")
}
