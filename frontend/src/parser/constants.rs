//! Finds the top-level `let`s that every kernel can see: those that depend on no argument.

use rustc_hash::FxHashSet;

use crate::definition::{Extent, Formula};
use crate::number::Number;
use crate::syntax::{Symbol, Syntax, Term, TermKind, statements};

struct Constants<'s> {
    syntax: &'s Syntax,
    names: FxHashSet<Symbol>,
    /// The functions that have been seen to read nothing else.
    functions: FxHashSet<u32>,
}

impl Constants<'_> {
    fn are_all_that(&mut self, terms: &[Term]) -> bool {
        let (mut pending, mut called) = (vec![terms], FxHashSet::default());
        while let Some(terms) = pending.pop() {
            for term in terms {
                match term.kind {
                    TermKind::Name(symbol)
                        if !self.names.contains(&symbol)
                            && Number::constant(self.syntax.name(symbol)).is_none() =>
                    {
                        return false;
                    }
                    TermKind::Draw | TermKind::Assign(_) => return false,
                    TermKind::Inline { function, .. } | TermKind::Function(function)
                        if !self.functions.contains(&function) && called.insert(function) =>
                    {
                        pending.push(&self.syntax.functions[function as usize].body);
                    }
                    _ => {}
                }
            }
        }
        self.functions.extend(called);
        true
    }
}

/// Fills in [`Syntax::constants`], and has declared shapes use them.
pub(super) fn share(syntax: &mut Syntax) {
    let mut known =
        Constants { syntax, names: FxHashSet::default(), functions: FxHashSet::default() };
    let mut terms = Vec::new();
    for statement in statements(&syntax.script) {
        if let [.., Term { kind: TermKind::Let { is_mut: false, .. }, .. }] = statement
            && known.are_all_that(statement)
        {
            known.names.extend(statement.iter().filter_map(|term| match term.kind {
                TermKind::Let { symbol, .. } => Some(symbol),
                _ => None,
            }));
            terms.extend_from_slice(statement);
        }
    }
    let names = known.names;
    syntax.constants = terms;
    // Where the lets serve a script, a kernel's dimension of the same name is still its own.
    if syntax.has_script() {
        return;
    }
    for kernel in &mut syntax.kernels {
        let (fixed, free) =
            kernel.dimensions.iter().partition(|(symbol, _)| names.contains(symbol));
        let (fixed, source): (Vec<(Symbol, _)>, _) = (fixed, &syntax.source);
        kernel.dimensions = free;
        let declarations = kernel.operands.iter_mut().flat_map(|operand| &mut operand.declaration);
        for extent in declarations.flat_map(|declaration| &mut declaration.shape).flatten() {
            if let Extent::Named(text) = extent
                && let Some(&(symbol, at)) =
                    fixed.iter().find(|(_, at)| source[at.range()] == **text)
            {
                let terms = [Term { kind: TermKind::Name(symbol), at, span: at }].into();
                *extent = Extent::Derived(Formula { text: std::mem::take(text), terms });
            }
        }
    }
}
