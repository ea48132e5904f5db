//! `scan`, whose function is a closure over trees.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{Expr, Form};

impl Expr {
    /// `scan(step, initial, x)`. `step` is called once, with trees that stand for the state and the
    /// element, and gives the next state. A tuple is a list, whose items [`at`](Self::at) picks.
    ///
    /// ```
    /// use lanefuse_frontend::Expr;
    ///
    /// let step = |level: Expr, x: Expr| &level + 0.5 * (x - &level);
    /// let average = Expr::scan(step, 0, Expr::input("price")).with("axis", 0);
    /// assert_eq!(
    ///     average.to_string(),
    ///     "fn _0(state, element) { state + 0.5 * (element - state) }\nscan(_0, 0, price, axis=0)"
    /// );
    /// ```
    pub fn scan(
        step: impl FnOnce(Expr, Expr) -> Expr,
        initial: impl Into<Expr>,
        x: impl Into<Expr>,
    ) -> Expr {
        let own = [0, 1].map(|place| Expr::new(Form::Parameter(place), []));
        let body = Expr::new(Form::Return, [step(own[0].clone(), own[1].clone())]);
        // What needs neither parameter is computed outside, where other trees can share it.
        let (mut outside, mut is_sound) = (Vec::new(), true);
        let (mut pending, mut seen) = (vec![&body], FxHashSet::default());
        while let Some(expr) = pending.pop() {
            if !seen.insert(Arc::as_ptr(&expr.0)) {
                continue;
            }
            if !expr.0.is_open && expr.0.form.is_shareable() {
                outside.push(expr.clone());
                continue;
            }
            is_sound &= !matches!(expr.0.form, Form::Parameter(_))
                || own.iter().any(|it| Arc::ptr_eq(&it.0, &expr.0));
            pending.extend(expr.0.operands.iter().rev());
        }
        let function = Expr::new(Form::Function { is_sound }, outside.into_iter().chain([body]));
        Expr::call("scan", [function, initial.into(), x.into()])
    }
}
