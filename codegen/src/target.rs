//! What a kernel can be compiled for, and which stages of that can be printed.

use std::fmt;
use std::str::FromStr;

/// Declares an enum whose variants users spell by name.
macro_rules! named {
    ($(#[$meta:meta])* $enum:ident $noun:literal {
        $(#[doc = $doc:literal] $(#[$default:ident])? $variant:ident $name:literal,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $enum {
            $(#[doc = $doc] $(#[$default])? $variant,)*
        }

        impl $enum {
            #[doc = concat!("Every ", $noun, ".")]
            pub const ALL: &'static [$enum] = &[$($enum::$variant),*];

            /// The name on the command line.
            pub const fn name(self) -> &'static str {
                match self { $($enum::$variant => $name,)* }
            }

            /// One sentence for listings.
            pub const fn summary(self) -> &'static str {
                match self { $($enum::$variant => $doc.trim_ascii(),)* }
            }
        }

        impl fmt::Display for $enum {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }

        impl FromStr for $enum {
            type Err = UnknownName;

            fn from_str(name: &str) -> Result<$enum, UnknownName> {
                let is_named = |known: &$enum| known.name().eq_ignore_ascii_case(name);
                $enum::ALL.iter().copied().find(is_named).ok_or_else(|| UnknownName {
                    name: name.into(),
                    noun: $noun,
                    choices: &[$($name),*],
                })
            }
        }
    };
}

named! {
    /// What runs a kernel. Every target gives the same elementwise bits.
    #[derive(Default)]
    Target "target" {
        /// The best that this CPU has.
        #[default]
        Native "native",
        /// x86-64 with AVX-512 F, BW, CD, DQ and VL.
        Avx512 "avx512",
        /// x86-64 with AVX2, FMA, F16C and BMI2.
        Avx2 "avx2",
        /// Any CPU that Cranelift compiles for.
        Portable "portable",
        /// x86-64 with SSSE3.
        Ssse3 "ssse3",
        /// Any x86-64 CPU.
        Sse2 "sse2",
        /// Any 64-bit Arm CPU.
        Neon "neon",
        /// An NVIDIA GPU of compute capability 7.0 or later.
        Cuda "cuda",
        /// The reference interpreter.
        Interp "interp",
        /// A simulated IPU-class accelerator, which counts cycles.
        Tile "tile",
    }
}

named! {
    /// A form of a kernel that can be printed.
    Stage "stage" {
        /// The typed graph of whole-array operations.
        Ir "ir",
        /// The nests, with what each loads, computes and stores.
        Plan "plan",
        /// The fused loops, before a vector width is chosen.
        Loops "loops",
        /// The loops over the target's registers, with the maths expanded.
        Vector "vector",
        /// The target's assembly.
        Asm "asm",
        /// The graph in Graphviz's language.
        Dot "dot",
    }
}

/// A name that is no [`Target`] or [`Stage`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{name}` is not a {noun}; use one of {}", choices.join(", "))]
pub struct UnknownName {
    name: String,
    noun: &'static str,
    choices: &'static [&'static str],
}

/// Why a target cannot do what was asked of it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TargetError {
    /// The CPU, or the operating system's support for it, lacks something.
    #[error("`{target}` needs {feature}, which this machine lacks; use the target `{best}`")]
    MissingFeature {
        /// What was asked for.
        target: Target,
        /// The first thing that is missing.
        feature: &'static str,
        /// The fastest target that runs here.
        best: Target,
    },
    /// The target is for another kind of machine than the triple names.
    #[error("`{target}` does not run on {triple}; use {instead}")]
    WrongTriple {
        /// What was asked for.
        target: Target,
        /// The platform to compile for.
        triple: String,
        /// What would work.
        instead: &'static str,
    },
    /// The target has no machine code.
    #[error("`{0}` has no machine code for a CPU; use a target such as `native` or `portable`")]
    NoMachineCode(Target),
    /// A tile cannot hold the kernel.
    #[error(transparent)]
    Tile(#[from] lanefuse_tile::LoadError),
    /// Compiling would take about this many MiB, which cannot be had.
    #[error(
        "compiling the kernel needs about {0} MiB of memory, which is not free; split the kernel, or use `interp`"
    )]
    Memory(usize),
    /// Cranelift did not take the code: it is too large, or there is no memory to hold it.
    #[error("the kernel's machine code was refused ({0}); split the kernel, or use `interp`")]
    Refused(String),
}

impl Target {
    /// The targets that are machine code for a CPU, the fastest of each architecture first.
    pub const CPU: [Target; 6] =
        [Target::Avx512, Target::Avx2, Target::Neon, Target::Portable, Target::Ssse3, Target::Sse2];

    /// The target that [`Native`](Target::Native) stands for here; any other is itself.
    pub fn resolve(self) -> Target {
        match self {
            Target::Native => Target::CPU
                .into_iter()
                .find(|target| target.missing_feature().is_none())
                .unwrap_or(Target::Interp),
            _ => self,
        }
    }

    /// The width of a vector register, if the target has such registers.
    pub fn vector_bits(self) -> Option<u32> {
        match self.resolve() {
            Target::Avx512 => Some(512),
            Target::Avx2 => Some(256),
            Target::Tile => Some(64),
            Target::Portable | Target::Ssse3 | Target::Sse2 | Target::Neon => Some(128),
            _ => None,
        }
    }

    /// Whether kernels for this target run on this machine.
    pub fn is_available(self) -> bool {
        self.missing_feature().is_none()
    }

    /// The [resolved](Target::resolve) target, or why it cannot run on this machine.
    pub fn check(self) -> Result<Target, TargetError> {
        match self.missing_feature() {
            None => Ok(self.resolve()),
            Some(feature) => Err(TargetError::MissingFeature {
                target: self,
                feature,
                best: Target::Native.resolve(),
            }),
        }
    }

    /// The standard library's detection also asks whether the operating system saves the registers.
    fn missing_feature(self) -> Option<&'static str> {
        #[cfg(target_arch = "x86_64")]
        macro_rules! x86 {
            ($($feature:tt $name:literal),*) => {
                None$(.or((!is_x86_feature_detected!($feature)).then_some($name)))*
            };
        }
        #[cfg(not(target_arch = "x86_64"))]
        macro_rules! x86 {
            ($($feature:tt $name:literal),*) => {
                Some("an x86-64 CPU")
            };
        }
        match self {
            Target::Avx512 => x86!(
                "avx512f" "AVX-512", "avx512bw" "AVX-512 BW", "avx512cd" "AVX-512 CD",
                "avx512dq" "AVX-512 DQ", "avx512vl" "AVX-512 VL"
            )
            .or(Target::Avx2.missing_feature()),
            Target::Avx2 => x86!("avx2" "AVX2", "fma" "FMA", "f16c" "F16C", "bmi2" "BMI2"),
            Target::Ssse3 => x86!("ssse3" "SSSE3"),
            Target::Sse2 => x86!("sse2" "SSE2"),
            Target::Neon => cfg!(not(target_arch = "aarch64")).then_some("a 64-bit Arm CPU"),
            Target::Cuda => crate::ptx::missing_feature(),
            Target::Portable => {
                let supported = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));
                (!supported).then_some("an x86-64 or 64-bit Arm CPU")
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_parse_in_any_case() {
        for &target in Target::ALL {
            assert_eq!(target.name().to_uppercase().parse(), Ok(target));
        }
        assert_eq!(
            "llvm".parse::<Stage>().unwrap_err().to_string(),
            "`llvm` is not a stage; use one of ir, plan, loops, vector, asm, dot"
        );
    }

    #[test]
    fn a_foreign_target_names_one_that_runs() {
        let foreign = if cfg!(target_arch = "aarch64") { Target::Sse2 } else { Target::Neon };
        let best = Target::Native.check().unwrap();
        assert!(best != Target::Native && best.is_available());
        assert!(foreign.check().unwrap_err().to_string().ends_with(&format!("target `{best}`")));
    }
}
