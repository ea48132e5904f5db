//! What a call computes and checks before its kernel runs.

use smallvec::SmallVec;

use super::{Atom, Size};
use crate::Type;
use crate::graph::Dim;

/// One step towards a call's extents. It uses only what the arguments or earlier steps give.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Statement {
    /// The next [`Atom::Named`] stands for this. Names keep sizes small however often they are used.
    Name(Size),
    /// An extent that no argument has is this, which earlier steps show not to be negative.
    Define(Dim, Size),
    /// The call is faulty unless this holds.
    Require(Requirement),
}

/// Something that a call must see to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Requirement {
    /// The first is not below the second.
    AtLeast(Size, Size),
    /// The two are equal.
    Equal(Size, Size),
    /// An integer type holds it.
    Fits(Size, Type),
}

impl Statement {
    /// The sizes in it.
    pub fn sizes(&self) -> impl Iterator<Item = &Size> {
        let (first, second) = match self {
            Statement::Name(a) | Statement::Define(_, a) => (a, None),
            Statement::Require(Requirement::Fits(a, _)) => (a, None),
            Statement::Require(Requirement::AtLeast(a, b) | Requirement::Equal(a, b)) => {
                (a, Some(b))
            }
        };
        [first].into_iter().chain(second)
    }

    /// The same with other sizes.
    pub fn map(&self, f: impl Fn(&Size) -> Size) -> Statement {
        match self {
            Statement::Name(a) => Statement::Name(f(a)),
            Statement::Define(dim, a) => Statement::Define(*dim, f(a)),
            Statement::Require(requirement) => Statement::Require(match requirement {
                Requirement::AtLeast(a, b) => Requirement::AtLeast(f(a), f(b)),
                Requirement::Equal(a, b) => Requirement::Equal(f(a), f(b)),
                Requirement::Fits(a, ty) => Requirement::Fits(f(a), *ty),
            }),
        }
    }
}

impl Requirement {
    /// Whether it holds, if `value` knows the sizes.
    pub fn holds(&self, value: impl Fn(&Size) -> Option<i128>) -> Option<bool> {
        Some(match self {
            Requirement::AtLeast(a, b) => value(a)? >= value(b)?,
            Requirement::Equal(a, b) => value(a)? == value(b)?,
            Requirement::Fits(a, ty) => (ty.limits().0..=ty.limits().1).contains(&value(a)?),
        })
    }
}

/// The numbers of one call.
pub struct Values<'a, A> {
    /// Each dim's extent. Those that arguments have are set already.
    pub extents: &'a mut [usize],
    /// Gives each scalar operand as a [whole number](super::whole_number).
    pub argument: A,
}

impl<A: Fn(u32) -> Option<i128>> Values<'_, A> {
    /// Runs statements, unless one fails. If `keeps_extents`, so does one that would change any.
    #[inline]
    pub fn run(self, statements: &[Statement], keeps_extents: bool) -> Option<()> {
        let mut named = SmallVec::<[i128; 16]>::new();
        for statement in statements {
            let leaf = |atom: &Atom| match *atom {
                Atom::Extent(dim) => Some(self.extents[dim.0 as usize] as i128),
                Atom::Argument(operand) => (self.argument)(operand),
                Atom::Named(place) => Some(named[place as usize]),
                _ => None,
            };
            match statement {
                Statement::Name(size) => named.push(size.value(&leaf)?),
                Statement::Define(dim, size) => {
                    let extent = usize::try_from(isize::try_from(size.value(&leaf)?).ok()?).ok()?;
                    let known = &mut self.extents[dim.0 as usize];
                    (!keeps_extents || *known == extent).then(|| *known = extent)?;
                }
                Statement::Require(it) => it.holds(|size| size.value(&leaf))?.then_some(())?,
            }
        }
        Some(())
    }
}
