//! Keeps kernels, and the compiler's own arithmetic, apart from the caller's floating-point mode.

use crate::fork;

/// Puts this thread in the default mode (round to nearest, subnormals kept, traps masked) until it
/// is dropped. That is nearly always the mode already, and then it only reads a register.
///
/// The optimiser takes float arithmetic for pure, so this holds in place only what is called, or
/// goes from memory to memory.
#[must_use]
pub(crate) struct DefaultMode(Option<registers::State>);

impl DefaultMode {
    #[inline(always)]
    pub fn enter() -> DefaultMode {
        if registers::is_default_mode() { DefaultMode(None) } else { DefaultMode::afresh() }
    }

    /// Also restores the status flags.
    #[cold]
    fn afresh() -> DefaultMode {
        let callers = registers::read();
        // SAFETY: the default state is the one that Rust code assumes.
        unsafe { registers::write(registers::DEFAULT) };
        DefaultMode(Some(callers))
    }
}

impl Drop for DefaultMode {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(callers) = self.0 {
            // SAFETY: this is the state that the caller was already running in.
            unsafe { registers::write(callers) };
        }
    }
}

/// Runs `work` in the default mode, however it is optimised.
pub(crate) fn in_default_mode<R>(work: impl FnOnce() -> R) -> R {
    let _mode = DefaultMode::enter();
    call(work)
}

/// Runs a part of the compiler in the default mode, and then restores the caller's mode and status
/// flags. So a kernel compiles to the same code for every caller, and folding `1 / 0` raises
/// nothing. No other thread forks meanwhile.
pub(crate) fn isolated<R>(work: impl FnOnce() -> R) -> R {
    let _guards = (fork::postpone(), DefaultMode::afresh());
    call(work)
}

#[inline(never)]
fn call<R>(work: impl FnOnce() -> R) -> R {
    std::hint::black_box(std::hint::black_box(work)())
}

#[cfg(target_arch = "x86_64")]
mod registers {
    use std::arch::asm;

    /// MXCSR.
    pub type State = u32;
    pub const DEFAULT: State = 0x1f80;

    /// The status flags, which record exceptions and change no result.
    const FLAGS: State = 0x3f;

    #[inline(always)]
    pub fn is_default_mode() -> bool {
        read() & !FLAGS == DEFAULT
    }

    #[inline(always)]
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

    #[inline(always)]
    pub fn is_default_mode() -> bool {
        let control: u64;
        // SAFETY: reading this register has no effect.
        unsafe { asm!("mrs {}, fpcr", out(reg) control, options(nostack, preserves_flags)) };
        control == DEFAULT.0
    }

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

    pub fn is_default_mode() -> bool {
        true
    }

    pub fn read() -> State {}

    pub unsafe fn write(_: State) {}
}
