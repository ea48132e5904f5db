//! The elementwise operations under the names that Graphcore's poplibs gives them.

use std::fmt;
use std::str::FromStr;

use lanefuse_ir::{Op, Typing};

use crate::builtin::Lanewise;
use crate::diagnostic::listed;

/// A name that picks no operation, or several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownName {
    /// The name as it was given.
    pub name: String,
    /// The operations that start with it; none if it is not ambiguous but unknown.
    pub candidates: Vec<&'static str>,
}

impl fmt::Display for UnknownName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.candidates[..] {
            [] => write!(f, "no operation's name starts with `{}`", self.name),
            names => write!(f, "`{}` could be any of {}", self.name, listed(names.iter().copied())),
        }
    }
}

impl std::error::Error for UnknownName {}

/// The item that is called `name`, else the one so called in another letter case, else the only
/// one that starts with it. An item may be listed under several names.
pub(crate) fn by_prefix<T: Copy + PartialEq>(
    name: &str,
    items: impl IntoIterator<Item = (&'static str, T)>,
) -> Result<T, UnknownName> {
    let starts = |full: &str| full.get(..name.len()).is_some_and(|s| s.eq_ignore_ascii_case(name));
    let mut found: Vec<_> = items.into_iter().filter(|(full, _)| starts(full)).collect();
    found.dedup_by(|later, first| later.1 == first.1 && later.0.len() != name.len());
    let whole = (found.iter().find(|(full, _)| *full == name))
        .or_else(|| found.iter().find(|(full, _)| full.len() == name.len()));
    match (whole, &found[..]) {
        (Some(&(_, item)), _) | (None, &[(_, item)]) => Ok(item),
        _ => Err(UnknownName {
            name: name.to_owned(),
            candidates: found.iter().map(|&(full, _)| full).collect(),
        }),
    }
}

macro_rules! op_types {
    ($(#[doc = $doc:literal] $ty:ident {
        $(#[doc = $summary:literal] $variant:ident $name:literal $meaning:expr;)*
    })*) => {$(
        #[doc = $doc]
        ///
        /// Source text calls each by its upper-case name. `FromStr` takes that name in any letter
        /// case, or a prefix that only one has.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $ty {
            $(#[doc = $summary] $variant,)*
        }

        impl $ty {
            /// Every operation.
            pub const ALL: [$ty; [$($name),*].len()] = [$($ty::$variant),*];

            /// The upper-case name.
            pub const fn name(self) -> &'static str {
                match self { $($ty::$variant => $name,)* }
            }

            /// Whether the result is a bool, whatever the operands are.
            pub fn yields_bool(self) -> bool {
                matches!(self.meaning().signature().1, Typing::Comparison | Typing::FloatTest)
            }

            /// Whether floats are refused.
            pub fn needs_integers(self) -> bool {
                let typing = self.meaning().signature().1;
                matches!(typing, Typing::Bitwise | Typing::Integer | Typing::Shift)
            }

            pub(crate) fn summary(self) -> &'static str {
                match self { $($ty::$variant => $summary,)* }
            }

            pub(crate) fn meaning(self) -> Lanewise {
                match self { $($ty::$variant => $meaning.into(),)* }
            }

            pub(crate) fn meaning_of(name: &str) -> Option<Lanewise> {
                $ty::ALL.into_iter().find(|op| op.name() == name).map($ty::meaning)
            }
        }

        impl fmt::Display for $ty {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }

        impl FromStr for $ty {
            type Err = UnknownName;

            fn from_str(name: &str) -> Result<$ty, UnknownName> {
                by_prefix(name, $ty::ALL.map(|op| (op.name(), op)))
            }
        }
    )*};
}

op_types! {
    /// An elementwise operation on one operand.
    UnaryOpType {
        /// `abs(x)`.
        Absolute "ABSOLUTE" Op::Abs;
        /// `asin(x)`.
        Asin "ASIN" Op::Asin;
        /// `~x`.
        BitwiseNot "BITWISE_NOT" Op::Not;
        /// `cbrt(x)`.
        Cbrt "CBRT" Op::Cbrt;
        /// `ceil(x)`.
        Ceil "CEIL" Op::Ceil;
        /// `cos(x)`.
        Cos "COS" Op::Cos;
        /// `leading_zeros(x)`.
        CountLeadingZeros "COUNT_LEADING_ZEROS" Op::LeadingZeros;
        /// `erf(x)`.
        Erf "ERF" Op::Erf;
        /// `exp(x)`.
        Exponent "EXPONENT" Op::Exp;
        /// `exp2(x)`.
        Exponent2 "EXPONENT2" Op::Exp2;
        /// `expm1(x)`.
        ExponentMinusOne "EXPONENT_MINUS_ONE" Op::Expm1;
        /// `floor(x)`.
        Floor "FLOOR" Op::Floor;
        /// `gelu_erf(x)`.
        GeluErf "GELU_ERF" Op::GeluErf;
        /// `1 / x`.
        Inverse "INVERSE" Lanewise::Reciprocal;
        /// `is_finite(x)`.
        IsFinite "IS_FINITE" Op::IsFinite;
        /// `is_inf(x)`.
        IsInf "IS_INF" Op::IsInf;
        /// `is_nan(x)`.
        IsNan "IS_NAN" Op::IsNan;
        /// `log(x)`.
        Logarithm "LOGARITHM" Op::Log;
        /// `log1p(x)`.
        LogarithmOnePlus "LOGARITHM_ONE_PLUS" Op::Log1p;
        /// Whether `x` is zero.
        LogicalNot "LOGICAL_NOT" Lanewise::LogicalNot;
        /// `round(x)`: ties go to even.
        NearbyInt "NEARBY_INT" Op::RoundEven;
        /// `-x`.
        Negate "NEGATE" Op::Neg;
        /// `popcount(x)`.
        Popcount "POPCOUNT" Op::Popcount;
        /// `relu(x)`.
        Relu "RELU" Op::Relu;
        /// `round_away(x)`: ties go away from zero.
        Round "ROUND" Op::RoundAway;
        /// `rsqrt(x)`.
        Rsqrt "RSQRT" Op::Rsqrt;
        /// `sigmoid(x)`.
        Sigmoid "SIGMOID" Op::Sigmoid;
        /// `sign(x)`.
        Signum "SIGNUM" Op::Sign;
        /// `sin(x)`.
        Sin "SIN" Op::Sin;
        /// `sqrt(x)`.
        Sqrt "SQRT" Op::Sqrt;
        /// `x * x`.
        Square "SQUARE" Op::Square;
        /// `tan(x)`.
        Tan "TAN" Op::Tan;
        /// `tanh(x)`.
        Tanh "TANH" Op::Tanh;
        /// `trunc(x)`.
        Trunc "TRUNC" Op::Trunc;
    }

    /// An elementwise operation on two operands.
    BinaryOpType {
        /// `a + b`.
        Add "ADD" Op::Add;
        /// `atan2(y, x)`.
        Atan2 "ATAN2" Op::Atan2;
        /// `a & b`.
        BitwiseAnd "BITWISE_AND" Op::And;
        /// `a | b`.
        BitwiseOr "BITWISE_OR" Op::Or;
        /// `~(a ^ b)`.
        BitwiseXnor "BITWISE_XNOR" Lanewise::Xnor;
        /// `a ^ b`.
        BitwiseXor "BITWISE_XOR" Op::Xor;
        /// `a / b` on floats; on integers the truncated quotient, and 0 over zero.
        Divide "DIVIDE" Op::Div;
        /// `a == b`.
        Equal "EQUAL" Op::Eq;
        /// `a > b`.
        GreaterThan "GREATER_THAN" Op::Gt;
        /// `a >= b`.
        GreaterThanEqual "GREATER_THAN_EQUAL" Op::Ge;
        /// `1 / (a*a) - b`.
        InvStdDevToVariance "INV_STD_DEV_TO_VARIANCE" Lanewise::InvStdDevToVariance;
        /// `a < b`.
        LessThan "LESS_THAN" Op::Lt;
        /// `a <= b`.
        LessThanEqual "LESS_THAN_EQUAL" Op::Le;
        /// Whether neither is zero.
        LogicalAnd "LOGICAL_AND" Lanewise::LogicalAnd;
        /// Whether either is not zero.
        LogicalOr "LOGICAL_OR" Lanewise::LogicalOr;
        /// `maximum(a, b)`.
        Maximum "MAXIMUM" Op::Max;
        /// `minimum(a, b)`.
        Minimum "MINIMUM" Op::Min;
        /// `a * b`.
        Multiply "MULTIPLY" Op::Mul;
        /// `a != b`.
        NotEqual "NOT_EQUAL" Op::Ne;
        /// `pow(a, b)`.
        Power "POWER" Op::Pow;
        /// `fmod(a, b)`: it has the sign of `a`.
        Remainder "REMAINDER" Op::Rem;
        /// `a << count`.
        ShiftLeft "SHIFT_LEFT" Op::Shl;
        /// Shifts right and fills with zeros, whatever the type's sign.
        ShiftRight "SHIFT_RIGHT" Op::Shr;
        /// Shifts right and fills with the top bit, whatever the type's sign.
        ShiftRightSignExtend "SHIFT_RIGHT_SIGN_EXTEND" Op::Sar;
        /// `a - b`.
        Subtract "SUBTRACT" Op::Sub;
        /// `1 / sqrt(a + b)`.
        VarianceToInvStdDev "VARIANCE_TO_INV_STD_DEV" Lanewise::VarianceToInvStdDev;
    }

    /// An elementwise operation on three operands.
    TernaryOpType {
        /// `clamp(x, lo, hi)`.
        Clamp "CLAMP" Op::Clamp;
        /// `where(condition, a, b)`, with the condition last.
        Select "SELECT" Lanewise::Select;
    }
}
