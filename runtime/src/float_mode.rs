//! Keeps the compiler's own arithmetic apart from the caller's floating-point environment.

/// Runs `work` in the default mode (round to nearest, subnormals kept, traps masked), and then
/// restores the caller's mode and status flags. So a kernel compiles to the same code for every
/// caller, and folding `1 / 0` raises nothing.
pub(crate) fn isolated<R>(work: impl FnOnce() -> R) -> R {
    struct Restore(registers::State);

    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: this is the state that the caller was already running in.
            unsafe { registers::write(self.0) };
        }
    }

    // The optimiser takes float arithmetic for pure, so only a call keeps it between the writes.
    #[inline(never)]
    fn call<R>(work: impl FnOnce() -> R) -> R {
        std::hint::black_box(std::hint::black_box(work)())
    }

    let _restore = Restore(registers::read());
    // SAFETY: the default state is the one that Rust code assumes.
    unsafe { registers::write(registers::DEFAULT) };
    call(work)
}

#[cfg(target_arch = "x86_64")]
mod registers {
    use std::arch::asm;

    /// MXCSR.
    pub type State = u32;
    pub const DEFAULT: State = 0x1f80;

    pub fn read() -> State {
        let mut state = 0;
        // SAFETY: it writes the four bytes of `state` and nothing else.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut state, options(nostack, preserves_flags)) };
        state
    }

    pub unsafe fn write(state: State) {
        // SAFETY: it reads the four bytes of `state`, whose value the caller vouches for.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const state, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod registers {
    use std::arch::asm;

    /// FPCR and FPSR.
    pub type State = (u64, u64);
    pub const DEFAULT: State = (0, 0);

    pub fn read() -> State {
        let (control, status);
        // SAFETY: reading these registers has no effect.
        unsafe {
            asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) control, out(reg) status, options(nostack));
        }
        (control, status)
    }

    pub unsafe fn write((control, status): State) {
        // SAFETY: the caller vouches for the values.
        unsafe {
            asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) control, in(reg) status, options(nostack));
        }
    }
}

/// Elsewhere only the interpreter runs, in the caller's environment.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod registers {
    pub type State = ();
    pub const DEFAULT: State = ();

    pub fn read() -> State {}

    pub unsafe fn write(_: State) {}
}
