//! Shows that one size never exceeds another. What it cannot show may be true all the same.

use std::cell::Cell;

use super::{Atom, Size, SizeOp, Term};
use crate::graph::Dim;

/// How many rewritings one question may try, and how many of them in a row.
const MOST_STEPS: u32 = 96;
const DEEPEST: u32 = 6;

/// What is known of the atoms: extents are not negative, and indices lie within their axes.
#[derive(Clone, Copy)]
pub struct Prover<'a> {
    /// What a derived extent is.
    pub definition: &'a dyn Fn(Dim) -> Option<Size>,
    /// The shape that [indices](Atom::Index) run over.
    pub domain: &'a [Dim],
}

struct Search<'a> {
    prover: Prover<'a>,
    steps: Cell<u32>,
}

impl Prover<'_> {
    /// Whether `a <= b` in every call.
    pub fn at_most(self, a: impl Into<Size>, b: impl Into<Size>) -> bool {
        let (gap, search) = (b.into() - a, Search { prover: self, steps: Cell::new(0) });
        // Most questions have the answer no, which a search finds last and an example at once.
        let is_refuted =
            |is_large| self.example(&gap, is_large, DEEPEST).is_some_and(|gap| gap < 0);
        search.is_natural(&gap, 0)
            || !is_refuted(true) && !is_refuted(false) && search.is_natural(&gap, DEEPEST)
    }

    /// A size in some possible call: with large extents and the last indices, or with small
    /// extents and the first.
    fn example(self, size: &Size, is_large: bool, depth: u32) -> Option<i128> {
        let extent = |dim: Dim| match (self.definition)(dim) {
            _ if dim == Dim::ONE => Some(1),
            Some(size) => self.example(&size, is_large, depth.checked_sub(1)?).filter(|&n| n >= 0),
            None => Some(if is_large { 60 + 12 * i128::from(dim.0 % 8) } else { 1 }),
        };
        size.value(&|atom| match *atom {
            Atom::Extent(dim) => extent(dim),
            Atom::Index(axis) => {
                let extent =
                    extent(*self.domain.iter().rev().nth(axis.into())?).filter(|&n| n > 0)?;
                Some(if is_large { extent - 1 } else { 0 })
            }
            _ => None,
        })
    }

    /// Whether `a == b` in every call.
    pub fn equal(self, a: &Size, b: &Size) -> bool {
        a == b || self.at_most(a, b) && self.at_most(b, a)
    }

    /// The lesser size, as one of the two if it is always that.
    pub fn lesser(self, a: impl Into<Size>, b: impl Into<Size>) -> Size {
        self.extreme(SizeOp::Min, a.into(), b.into())
    }

    /// The greater size, likewise.
    pub fn greater(self, a: impl Into<Size>, b: impl Into<Size>) -> Size {
        self.extreme(SizeOp::Max, a.into(), b.into())
    }

    fn extreme(self, op: SizeOp, a: Size, b: Size) -> Size {
        let (low, high) = match () {
            () if self.at_most(&a, &b) => (a, b),
            () if self.at_most(&b, &a) => (b, a),
            () => return a.apply(op, b),
        };
        if op == SizeOp::Min { low } else { high }
    }

    /// Takes whole multiples of the divisors out of the quotients that depend on indices, and drops
    /// those that are then 0. A merged axis that is split again loses its quotient so.
    pub fn simplify(self, size: &Size) -> Size {
        if size.is_affine() {
            return size.clone();
        }
        size.substitute(&|atom| {
            let Atom::Apply(SizeOp::Div, args) = atom else { return None };
            let [dividend, divisor] = &**args;
            // An index exists only where the divisor, an extent, is not 0.
            (dividend.axes() != 0).then_some(())?;
            let expanded = divisor.substitute(&|atom| match atom {
                Atom::Extent(dim) => (self.definition)(*dim),
                _ => None,
            });
            [divisor, &expanded].into_iter().find_map(|divisor| {
                let (mut whole, mut rest) = dividend.divide_terms(divisor);
                if divisor.as_constant().is_some() {
                    let more = Size::from(rest.split_constant().0) / divisor;
                    (whole, rest) = (whole + &more, rest - more * divisor);
                }
                (self.at_most(0, &rest) && self.at_most(rest + 1, divisor)).then_some(whole)
            })
        })
    }
}

impl Search<'_> {
    /// Whether `size >= 0`. Each step replaces one atom by something that cannot make it greater.
    fn is_natural(&self, size: &Size, depth: u32) -> bool {
        let is_plain = |term: &Term| term.coefficient > 0 && self.are_natural(&term.factors, depth);
        if size.terms.iter().all(is_plain) {
            return true;
        }
        let mut places = size.terms.iter().rev().flat_map(|term| {
            // Later extents are defined by earlier ones, and functions sort last.
            (0..term.factors.len()).rev().map(move |place| (term, place))
        });
        depth > 0
            && places.any(|(term, place)| {
                let mut weight = term.clone();
                let atom = weight.factors.remove(place);
                self.steps.replace(self.steps.get() + 1) < MOST_STEPS
                    && self.are_natural(&weight.factors, depth)
                    && self.holds_at_bound(&(size - term.clone()), weight, &atom, depth - 1)
            })
    }

    fn are_natural(&self, atoms: &[Atom], depth: u32) -> bool {
        let is_natural = |size| depth > 0 && self.is_natural(size, depth - 1);
        atoms.iter().all(|atom| match atom {
            Atom::Extent(_) | Atom::Index(_) | Atom::Apply(SizeOp::Less, _) => true,
            Atom::Apply(SizeOp::Max | SizeOp::And, args) => args.iter().any(is_natural),
            Atom::Apply(SizeOp::Min | SizeOp::Div, args) => args.iter().all(is_natural),
            Atom::Apply(SizeOp::Mod, args) => is_natural(&args[1]),
            Atom::Apply(SizeOp::Pow, args) => is_natural(&args[0]),
            Atom::Stride(..) | Atom::Argument(_) | Atom::Named(_) | Atom::Foreign(_) => false,
        })
    }

    /// Whether `rest + weight * atom >= 0`, where the weight has the sign of its coefficient.
    fn holds_at_bound(&self, rest: &Size, weight: Term, atom: &Atom, depth: u32) -> bool {
        let (wants_least, weight) = (weight.coefficient > 0, Size::from(weight));
        let with = |bound: &Size| self.is_natural(&(rest + &weight * bound), depth);
        let is_natural = |size| self.is_natural(size, depth);
        match atom {
            Atom::Extent(dim) => (self.prover.definition)(*dim).is_some_and(|size| with(&size)),
            Atom::Index(axis) if !wants_least => {
                let extent = self.prover.domain.iter().rev().nth(usize::from(*axis));
                extent.is_some_and(|&extent| with(&(Size::from(extent) - 1)))
            }
            Atom::Apply(op @ (SizeOp::Min | SizeOp::Max), args) => {
                match (*op == SizeOp::Max) == wants_least {
                    true => args.iter().any(with),
                    false => args.iter().all(with),
                }
            }
            Atom::Apply(SizeOp::Div, args) if let Some(divisor @ 1..) = args[1].as_constant() => {
                let bound = &args[0] - if wants_least { divisor - 1 } else { 0 };
                // A whole number above -1 is not negative.
                is_natural(&(rest * divisor + &weight * bound + (divisor - 1)))
            }
            Atom::Apply(SizeOp::Mod, args) if !wants_least => {
                is_natural(&args[1]) && (with(&args[1]) || is_natural(&args[0]) && with(&args[0]))
            }
            Atom::Apply(SizeOp::Less, _) if !wants_least => with(&1.into()),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prover(domain: &[Dim]) -> Prover<'_> {
        Prover {
            definition: &|dim| (dim == Dim(3)).then(|| (Size::from(Dim(1)) - 2).greater(0)),
            domain,
        }
    }

    #[test]
    fn bounds_follow_from_definitions_and_domains() {
        let (n, known) = (Size::from(Dim(1)), prover(&[Dim(3)]));
        assert!(known.at_most(&n / 2 * 2, &n));
        assert!(known.at_most(Size::index(0) + 1, &n));
        assert!(!known.at_most(Size::index(0) + 4, &n));
        assert!(!known.at_most(&n, &n / 2 * 2));
        assert!(!known.at_most(0, Atom::Argument(0)));
    }

    #[test]
    fn a_merged_axis_splits_again() {
        let (i, j, width) = (Size::index(1), Size::index(0), Size::from(Dim(2)));
        let known = prover(&[Dim(1), Dim(2)]);
        assert_eq!(known.simplify(&((&i * &width + &j) / &width)), i);
        let shifted = (&i * &width + &j + 1) / &width;
        assert_eq!(known.simplify(&shifted), shifted);
    }

    /// Whatever is proved of small sizes must hold for all small extents.
    #[test]
    fn nothing_false_is_proved() {
        let mut sizes: Vec<Size> = vec![Dim(1).into(), Dim(2).into(), Dim(3).into(), 2.into()];
        sizes.push(Size::from(Dim(1)) - 3);
        for (a, b) in (0..5).flat_map(|a| (0..5).map(move |b| (a, b))) {
            let (a, b) = (sizes[a].clone(), sizes[b].clone());
            sizes.extend([
                &a / &b * 2,
                &a % &b,
                &a * &b,
                a.clone().lesser(&b) + 1,
                a.greater(b) - 1,
            ]);
        }
        let mut proved = 0;
        for (a, b) in sizes.iter().flat_map(|a| sizes.iter().map(move |b| (a, b))) {
            if prover(&[]).at_most(a, b) {
                proved += 1;
                for (n, m) in (0..7usize).flat_map(|n| (0..7).map(move |m| (n, m))) {
                    let extents = [1, n, m, n.saturating_sub(2)];
                    assert!(a.signed(&extents) <= b.signed(&extents), "{a} <= {b} at {extents:?}");
                }
            }
        }
        assert!(proved > 1000, "{proved}");
    }
}
