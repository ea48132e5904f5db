//! The one language for whole numbers that are known before a kernel runs: extents, offsets,
//! strides, amounts of memory, and the coordinates of views.
//!
//! A [`Size`] is a polynomial over [`Atom`]s, in a normal form, so sizes that differ only in how
//! they were put together are equal. Its arithmetic is exact. A [`Statement`] gives a size a
//! name, defines an extent by it, or requires something of it; the JIT and built libraries both
//! work through the same list.

mod print;
mod prove;
mod statement;

use std::ops;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::graph::Dim;
use crate::{Op, Scalar, Type};
pub use print::Spelled;
pub use prove::Prover;
pub use statement::{Requirement, Statement, Values};

/// A sum of terms.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Size {
    /// In the order of their factors, which all differ. No coefficient is 0.
    terms: SmallVec<[Term; 1]>,
}

/// A product.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term {
    /// The unknown factors, in order.
    pub factors: SmallVec<[Atom; 2]>,
    /// The constant factor.
    pub coefficient: i128,
}

/// A factor that is not a constant.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Atom {
    /// An extent.
    Extent(Dim),
    /// In a view's coordinates, the index along this axis of the view, counted from its last.
    Index(u8),
    /// The signed stride, in elements, of an operand along one of its axes.
    Stride(u32, u8),
    /// This scalar operand, in its own type.
    Argument(u32),
    /// What this one of the [`Statement::Name`]s stands for.
    Named(u32),
    /// A function that no polynomial is.
    Apply(SizeOp, Arc<[Size; 2]>),
    /// Any other operation of the language. Only the JIT computes these.
    Foreign(Arc<Foreign>),
}

/// A function of two whole numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SizeOp {
    /// The quotient rounded down; 0 over zero.
    Div,
    /// The remainder with the sign of the divisor; 0 over zero.
    Mod,
    /// The lesser.
    Min,
    /// The greater.
    Max,
    /// 1 if the first is less than the second, else 0.
    Less,
    /// The bits that both have, in two's complement.
    And,
    /// The power; 1 if the exponent is not positive.
    Pow,
}

/// A lane-wise operation on scalars, among which a float stands as its bits.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Foreign {
    /// The operation.
    pub op: Op,
    /// Its result's type.
    pub ty: Type,
    /// Its operands.
    pub args: Vec<(Type, Size)>,
}

/// A scalar as sizes hold it: an integer's value, or a float's bits.
pub fn whole_number(scalar: Scalar) -> i128 {
    if scalar.ty().is_float() { scalar.bits().into() } else { scalar.to_integer() }
}

impl SizeOp {
    /// The function's value. It saturates.
    pub fn evaluate(self, a: i128, b: i128) -> i128 {
        let rest = || a.checked_rem(b).unwrap_or(0);
        let rounded_up = || rest() != 0 && (rest() < 0) != (b < 0);
        match self {
            SizeOp::Div => a.checked_div(b).unwrap_or(0) - i128::from(rounded_up()),
            SizeOp::Mod => rest() + if rounded_up() { b } else { 0 },
            SizeOp::Min => a.min(b),
            SizeOp::Max => a.max(b),
            SizeOp::Less => (a < b).into(),
            SizeOp::And => a & b,
            // Past 128 only the exponent's parity shows.
            SizeOp::Pow => a.saturating_pow(b.clamp(0, 128 + (b & 1)) as u32),
        }
    }
}

impl Size {
    /// `factor` times the extents of `dims`.
    pub fn product(factor: usize, dims: impl IntoIterator<Item = Dim>) -> Size {
        let dims = dims.into_iter().filter(|&dim| dim != Dim::ONE);
        let mut factors: SmallVec<_> = dims.map(Atom::Extent).collect();
        factors.sort_unstable();
        Term { factors, coefficient: factor as i128 }.into()
    }

    /// The index along an axis of a view, counted from its last.
    pub fn index(axis: usize) -> Size {
        Atom::Index(axis as u8).into()
    }

    /// The terms, the constant one first.
    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// Whether it is the constant 0.
    pub fn is_zero(&self) -> bool {
        self.terms.is_empty()
    }

    /// The constant that it is, if it is one.
    pub fn as_constant(&self) -> Option<i128> {
        match &self.terms[..] {
            [] => Some(0),
            [term] if term.factors.is_empty() => Some(term.coefficient),
            _ => None,
        }
    }

    /// The constant term, and the others.
    pub fn split_constant(&self) -> (i128, Size) {
        match &self.terms[..] {
            [first, rest @ ..] if first.factors.is_empty() => {
                (first.coefficient, Size { terms: rest.into() })
            }
            _ => (0, self.clone()),
        }
    }

    /// The atom that it is, if it is one.
    pub fn as_atom(&self) -> Option<&Atom> {
        match &self.terms[..] {
            [Term { factors, coefficient: 1 }] if factors.len() == 1 => Some(&factors[0]),
            _ => None,
        }
    }

    fn sum(mut terms: SmallVec<[Term; 1]>) -> Size {
        terms.sort_unstable();
        terms.dedup_by(|term, kept| {
            let is_alike = term.factors == kept.factors;
            if is_alike {
                kept.coefficient = kept.coefficient.saturating_add(term.coefficient);
            }
            is_alike
        });
        terms.retain(|term| term.coefficient != 0);
        Size { terms }
    }

    /// The quotient and the remainder, term by term, of a division by a size of one term.
    pub fn divide_terms(&self, divisor: &Size) -> (Size, Size) {
        let [divisor] = &divisor.terms[..] else { return (Size::default(), self.clone()) };
        let (mut quotient, mut rest) = (SmallVec::new(), SmallVec::new());
        for term in &self.terms {
            match term.over(divisor) {
                Some(part) => quotient.push(part),
                None => rest.push(term.clone()),
            }
        }
        (Size::sum(quotient), Size { terms: rest })
    }

    /// Any function, folded.
    pub fn apply(self, op: SizeOp, other: impl Into<Size>) -> Size {
        let other = other.into();
        let gap = || (&self - &other).as_constant();
        match (op, self.as_constant(), other.as_constant()) {
            (_, Some(a), Some(b)) => return op.evaluate(a, b).into(),
            (SizeOp::Div | SizeOp::Mod, Some(0), _) | (SizeOp::Div | SizeOp::Mod, _, Some(0)) => {
                return Size::default();
            }
            (SizeOp::Div | SizeOp::Mod, _, Some(_)) => {
                if let (quotient, rest) = self.divide_terms(&other)
                    && rest.is_zero()
                {
                    return if op == SizeOp::Div { quotient } else { rest };
                }
            }
            (SizeOp::Min | SizeOp::Max, ..) if let Some(gap) = gap() => {
                return if (gap < 0) == (op == SizeOp::Min) { self } else { other };
            }
            _ => {}
        }
        let mut args = [self, other];
        if matches!(op, SizeOp::Min | SizeOp::Max | SizeOp::And) {
            args.sort_unstable_by(|a, b| b.cmp(a));
        }
        Atom::Apply(op, Arc::new(args)).into()
    }

    /// The lesser.
    pub fn lesser(self, other: impl Into<Size>) -> Size {
        self.apply(SizeOp::Min, other)
    }

    /// The greater.
    pub fn greater(self, other: impl Into<Size>) -> Size {
        self.apply(SizeOp::Max, other)
    }

    /// The greatest of some sizes that are not negative, or 0. Its depth grows slowly with them.
    pub fn greatest(sizes: impl IntoIterator<Item = Size>) -> Size {
        let mut sizes: Vec<_> = sizes.into_iter().filter(|size| !size.is_zero()).collect();
        sizes.sort_unstable();
        sizes.dedup();
        while sizes.len() > 1 {
            let greater = |pair: &[Size]| pair[0].clone().greater(&pair[pair.len() - 1]);
            sizes = sizes.chunks(2).map(greater).collect();
        }
        sizes.pop().unwrap_or_default()
    }

    /// The quotient by a positive size, rounded up.
    pub fn div_ceil(self, divisor: impl Into<Size>) -> Size {
        let divisor = divisor.into();
        (self + &divisor - 1) / divisor
    }

    /// Whether `test` holds of some atom, however deep.
    pub fn any_atom(&self, test: &mut impl FnMut(&Atom) -> bool) -> bool {
        self.terms.iter().flat_map(|term| &term.factors).any(|atom| atom.any(test))
    }

    /// The axes whose [indices](Atom::Index) it depends on: bit `k` is the `k`th from the end.
    pub fn axes(&self) -> u32 {
        let mut axes = 0;
        self.any_atom(&mut |atom| {
            axes |= if let Atom::Index(axis) = atom { 1 << axis } else { 0 };
            false
        });
        axes
    }

    /// Whether it is a sum of indices times sizes that depend on none, and such a size.
    pub fn is_affine(&self) -> bool {
        let is_index = |atom: &Atom| matches!(atom, Atom::Index(_));
        self.terms.iter().all(|term| {
            let mut moving = term.factors.iter().filter(|atom| atom.any(&mut |x| is_index(x)));
            moving.next().is_none_or(is_index) && moving.next().is_none()
        })
    }

    /// What an affine size gains with each step along an axis.
    pub fn slope(&self, axis: usize) -> Size {
        self.divide_terms(&Size::index(axis)).0
    }

    /// An affine size where every index is 0.
    pub fn origin(&self) -> Size {
        let is_fixed = |term: &&Term| !term.factors.iter().any(|x| matches!(x, Atom::Index(_)));
        Size { terms: self.terms.iter().filter(is_fixed).cloned().collect() }
    }

    /// The size with each atom, innermost first, replaced by whatever `replace` gives for it.
    pub fn substitute(&self, replace: &impl Fn(&Atom) -> Option<Size>) -> Size {
        let factor = |atom: &Atom| {
            let inner = match atom {
                Atom::Apply(op, args) => {
                    args[0].substitute(replace).apply(*op, args[1].substitute(replace))
                }
                Atom::Foreign(foreign) => {
                    let args = foreign.args.iter().map(|(ty, x)| (*ty, x.substitute(replace)));
                    Atom::Foreign(Arc::new(Foreign { args: args.collect(), ..**foreign })).into()
                }
                _ => return replace(atom).unwrap_or_else(|| atom.clone().into()),
            };
            // What folding leaves of a function has been replaced already.
            let is_function = |new: &&Atom| match (new, atom) {
                (Atom::Apply(new, _), Atom::Apply(old, _)) => new == old,
                _ => false,
            };
            inner.as_atom().filter(is_function).and_then(replace).unwrap_or(inner)
        };
        let product = |term: &Term| {
            term.factors.iter().fold(Size::from(term.coefficient), |so_far, x| so_far * factor(x))
        };
        Size::sum(self.terms.iter().flat_map(|term| product(term).terms).collect())
    }

    /// The number, given the value of each atom that is no function. It saturates.
    pub fn value(&self, leaf: &impl Fn(&Atom) -> Option<i128>) -> Option<i128> {
        self.terms.iter().try_fold(0i128, |sum, term| {
            let product = term.factors.iter().try_fold(term.coefficient, |product, atom| {
                Some(product.saturating_mul(atom.value(leaf)?))
            });
            Some(sum.saturating_add(product?))
        })
    }

    /// A size that depends on extents alone, given those. It saturates.
    pub fn signed(&self, extents: &[usize]) -> isize {
        self.of_extents(extents).clamp(isize::MIN as i128, isize::MAX as i128) as isize
    }

    /// The same, for a size that is not negative.
    pub fn evaluate(&self, extents: &[usize]) -> usize {
        self.of_extents(extents).clamp(0, usize::MAX as i128) as usize
    }

    /// The most that it can be while no extent is greater than given. It saturates.
    pub fn upper_bound(&self, greatest: &[usize]) -> usize {
        self.bounds(greatest)[1].clamp(0, usize::MAX as i128) as usize
    }

    fn bounds(&self, greatest: &[usize]) -> [i128; 2] {
        // Each of these functions is monotonic in one operand while the other stays.
        let corners = |[a, b]: [[i128; 2]; 2], f: &dyn Fn(i128, i128) -> i128| {
            let all = [f(a[0], b[0]), f(a[0], b[1]), f(a[1], b[0]), f(a[1], b[1])];
            all.iter().fold([all[0]; 2], |[least, most], &x| [least.min(x), most.max(x)])
        };
        let atom = |atom: &Atom| match atom {
            Atom::Extent(dim) => [0, greatest[dim.0 as usize] as i128],
            Atom::Apply(op, args) => match (op, args.each_ref().map(|x| x.bounds(greatest))) {
                (SizeOp::Min | SizeOp::Max, args) | (SizeOp::Div, args @ [_, [(1..), _]]) => {
                    corners(args, &|a, b| op.evaluate(a, b))
                }
                _ => [i128::MIN, i128::MAX],
            },
            _ => [i128::MIN, i128::MAX],
        };
        self.terms.iter().fold([0; 2], |sum, term| {
            let times = |so_far, factor| corners([so_far, atom(factor)], &i128::saturating_mul);
            corners([sum, term.factors.iter().fold([term.coefficient; 2], times)], &|a, b| {
                if a.max(b) == i128::MAX { i128::MAX } else { a.saturating_add(b) }
            })
        })
    }

    fn of_extents(&self, extents: &[usize]) -> i128 {
        let extent = |atom: &Atom| match atom {
            Atom::Extent(dim) => Some(extents[dim.0 as usize] as i128),
            _ => None,
        };
        self.value(&extent).expect("it depends on extents alone")
    }
}

impl Term {
    /// The quotient, if it is a term.
    fn over(&self, divisor: &Term) -> Option<Term> {
        let mut factors = self.factors.clone();
        for atom in &divisor.factors {
            factors.remove(factors.iter().position(|own| own == atom)?);
        }
        (self.coefficient.checked_rem(divisor.coefficient)? == 0)
            .then(|| Term { factors, coefficient: self.coefficient / divisor.coefficient })
    }
}

impl Atom {
    fn any(&self, test: &mut impl FnMut(&Atom) -> bool) -> bool {
        test(self)
            || match self {
                Atom::Apply(_, args) => args.iter().any(|arg| arg.any_atom(test)),
                Atom::Foreign(foreign) => foreign.args.iter().any(|(_, arg)| arg.any_atom(test)),
                _ => false,
            }
    }

    fn value(&self, leaf: &impl Fn(&Atom) -> Option<i128>) -> Option<i128> {
        match self {
            Atom::Apply(op, args) => Some(op.evaluate(args[0].value(leaf)?, args[1].value(leaf)?)),
            Atom::Foreign(foreign) => {
                let scalar = |(ty, arg): &(Type, Size)| {
                    Some(Scalar::from_bits(*ty, arg.value(leaf)? as u64))
                };
                let args = foreign.args.iter().map(scalar).collect::<Option<SmallVec<[_; 3]>>>()?;
                Some(whole_number(foreign.op.evaluate(foreign.ty, &args)))
            }
            _ => leaf(self),
        }
    }
}

impl From<Term> for Size {
    fn from(term: Term) -> Size {
        Size { terms: if term.coefficient == 0 { SmallVec::new() } else { smallvec![term] } }
    }
}

impl From<Atom> for Size {
    fn from(atom: Atom) -> Size {
        Term { factors: smallvec![atom], coefficient: 1 }.into()
    }
}

impl From<Dim> for Size {
    fn from(dim: Dim) -> Size {
        Size::product(1, [dim])
    }
}

impl From<&Size> for Size {
    fn from(size: &Size) -> Size {
        size.clone()
    }
}

macro_rules! constants {
    ($($number:ty)*) => {$(
        impl From<$number> for Size {
            fn from(value: $number) -> Size {
                Term { factors: SmallVec::new(), coefficient: value as i128 }.into()
            }
        }
    )*};
}

constants!(i32 i128 usize);

macro_rules! operators {
    ($($trait:ident $name:ident |$a:ident, $b:ident| $body:expr;)*) => {$(
        impl<B: Into<Size>> ops::$trait<B> for Size {
            type Output = Size;

            fn $name(self, other: B) -> Size {
                let ($a, $b): (Size, Size) = (self, other.into());
                $body
            }
        }

        impl<B: Into<Size>> ops::$trait<B> for &Size {
            type Output = Size;

            fn $name(self, other: B) -> Size {
                ops::$trait::$name(self.clone(), other)
            }
        }
    )*};
}

operators! {
    Add add |a, b| Size::sum(a.terms.into_iter().chain(b.terms).collect());
    Sub sub |a, b| a + -b;
    Mul mul |a, b| {
        let product = |a: &Term, b: &Term| {
            let mut factors: SmallVec<_> = a.factors.iter().chain(&b.factors).cloned().collect();
            factors.sort_unstable();
            Term { factors, coefficient: a.coefficient.saturating_mul(b.coefficient) }
        };
        Size::sum(a.terms.iter().flat_map(|a| b.terms.iter().map(|b| product(a, b))).collect())
    };
    Div div |a, b| a.apply(SizeOp::Div, b);
    Rem rem |a, b| a.apply(SizeOp::Mod, b);
}

impl ops::Neg for Size {
    type Output = Size;

    fn neg(mut self) -> Size {
        self.terms.iter_mut().for_each(|x| x.coefficient = x.coefficient.saturating_neg());
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_polynomials_are_equal() {
        let [n, m] = [1, 2].map(|k| Size::from(Dim(k)));
        assert_eq!((&n + 1) * (&m - 1), &m * &n + &m - &n - 1);
        assert_eq!((&n * 6 + 4) / 2, &n * 3 + 2);
        assert_eq!((&n + 2).lesser(&n + 1), &n + 1);
        assert_ne!((&n * 3) / 2, &n / 2 * 3);
    }

    #[test]
    fn division_rounds_down_and_is_total() {
        let cases = [(7, 2, 3, 1), (-7, 2, -4, 1), (7, -2, -4, -1), (-6, 3, -2, 0), (5, 0, 0, 0)];
        for (a, b, quotient, rest) in cases {
            assert_eq!((SizeOp::Div.evaluate(a, b), SizeOp::Mod.evaluate(a, b)), (quotient, rest));
        }
    }

    #[test]
    fn huge_products_saturate() {
        let size = Size::product(8, [Dim(1), Dim(1), Dim(1)]).div_ceil(1024);
        assert_eq!(size.evaluate(&[1, 1 << 60]), usize::MAX);
    }
}
