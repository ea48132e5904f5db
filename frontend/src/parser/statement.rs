//! Loops, and the patterns that take tuples apart.

use lanefuse_ir::graph::MAX_LEVELS;
use rustc_hash::FxHashSet;

use super::{Parser, defined_twice};
use crate::diagnostic::{Result, Span};
use crate::lexer::Token;
use crate::syntax::{Term, TermKind};

/// One part of a pattern. A tuple comes before its items.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Name(Span),
    Tuple(u32, Span),
}

impl Parser<'_> {
    /// The rest of `for k in a..b while condition { ... }`.
    pub(super) fn for_loop(&mut self, keyword: Span) -> Result<()> {
        if self.depth == MAX_LEVELS {
            let error = format!("this is over the limit of {MAX_LEVELS} loops inside one another");
            return Err(keyword.error(error).with_help("join some of them into one"));
        }
        let form = "the form is `for k in 0..n { ... }`";
        let counter = self.advance();
        if self.text(self.span()) != "in" {
            return Err(self.expected("`in`").with_help(form));
        }
        self.advance();
        if self.text(self.span()) == "range"
            && !self.functions.contains_key("range")
            && self.ahead(1) == Token::Open
        {
            return Err(self.expected("a range such as `0..n`").with_help(form));
        }
        self.expression()?;
        self.expect(Token::Range, "`..`").map_err(|error| error.with_help(form))?;
        if self.peek() == Token::Equals {
            return Err(self
                .expected("a value")
                .with_help("a range leaves its end out: write `a..b + 1`"));
        }
        let span = keyword.to(self.expression()?);
        let kind = TermKind::For(self.symbol(counter));
        self.terms.push(Term { kind, at: keyword, span });
        if self.text(self.span()) == "while" {
            let at = self.advance();
            let span = self.expression()?;
            self.terms.push(Term { kind: TermKind::While, at, span });
        }
        let open = self.expect(Token::OpenBrace, "`{`").map_err(|error| error.with_help(form))?;
        self.depth += 1;
        while !self.eat(Token::CloseBrace) {
            if self.peek() == Token::End {
                return Err(open.error("this bracket is never closed").with_help("add `}`"));
            }
            self.statement(Token::CloseBrace)?;
        }
        self.depth -= 1;
        self.terms.push(Term { kind: TermKind::EndFor, at: keyword, span });
        Ok(())
    }

    /// Whether brackets follow, and then `=`.
    pub(super) fn at_tuple_assignment(&self) -> bool {
        let mut depth = 0;
        let close = (0..).find(|&k| {
            let token = self.ahead(k);
            depth += i32::from(token == Token::Open) - i32::from(token == Token::Close);
            depth == 0 || matches!(token, Token::End | Token::Semicolon)
        });
        self.peek() == Token::Open && close.is_some_and(|k| self.ahead(k + 1) == Token::Equals)
    }

    /// Whether names follow with commas between them, and then `=`, as in Python.
    pub(super) fn at_bare_tuple(&self) -> bool {
        let is_item =
            |k: &usize| self.ahead(*k) == Token::Name && self.ahead(k + 1) == Token::Comma;
        let last = 2 * (0..).step_by(2).take_while(is_item).count();
        last > 0 && self.ahead(last) == Token::Name && self.ahead(last + 1) == Token::Equals
    }

    /// A name, or patterns in brackets.
    pub(super) fn pattern(&mut self, wanted: &str) -> Result<Vec<Part>> {
        let (mut parts, mut open) = (Vec::new(), Vec::<usize>::new());
        loop {
            if let Some(Part::Tuple(count, _)) = open.last().map(|&place| &mut parts[place]) {
                *count += 1;
            }
            if self.peek() == Token::Open {
                open.push(parts.len());
                parts.push(Part::Tuple(0, self.advance()));
                continue;
            }
            parts.push(Part::Name(self.expect(Token::Name, wanted)?));
            while let Some(&place) = open.last() {
                if self.eat(Token::Comma) && self.peek() != Token::Close {
                    break;
                }
                let close = self.expect(Token::Close, "`,` or `)`");
                let close = close
                    .map_err(|error| error.with_help("a tuple is taken apart into whole names"))?;
                if let Part::Tuple(_, span) = &mut parts[place] {
                    *span = span.to(close);
                }
                open.pop();
            }
            if open.is_empty() {
                return self.require_distinct(&parts).map(|()| parts);
            }
        }
    }

    pub(super) fn require_distinct(&self, parts: &[Part]) -> Result<()> {
        let mut seen = FxHashSet::default();
        parts.iter().filter(|_| parts.len() > 1).try_for_each(|part| match *part {
            Part::Name(at) if self.text(at) != "_" && !seen.insert(self.text(at)) => {
                Err(defined_twice(self.text(at), at))
            }
            _ => Ok(()),
        })
    }

    /// `pattern = expression`; gives the pattern.
    pub(super) fn binding(&mut self) -> Result<Vec<Part>> {
        if self.at_bare_tuple() {
            return Err((self.span().error("a tuple needs its brackets"))
                .with_help("write them on both sides, as in `(a, b) = (b, a)`"));
        }
        let parts = self.pattern("a name")?;
        self.expect(Token::Equals, "`=`")?;
        self.expression()?;
        Ok(parts)
    }

    /// Gives the value on top of the stack to the names of a pattern: as a `let`, mutable or not,
    /// or else by assignment.
    pub(super) fn bind(&mut self, parts: &[Part], is_mut: Option<bool>) {
        for &part in parts {
            let (kind, at) = match (part, is_mut) {
                (Part::Tuple(count, span), _) => (TermKind::Unpack(count), span),
                (Part::Name(at), None) if self.text(at) != "_" => {
                    (TermKind::Assign(self.symbol(at)), at)
                }
                (Part::Name(at), _) => {
                    (TermKind::Let { symbol: self.symbol(at), is_mut: is_mut == Some(true) }, at)
                }
            };
            self.terms.push(Term { kind, at, span: at });
        }
    }

    /// The same in a `fn`, for the value at a place on the stack, which is `height` high.
    pub(super) fn bind_locals(&mut self, parts: &[Part], place: u32, height: &mut u32) {
        let mut places = vec![place];
        for &part in parts {
            let place = places.pop().expect("each part has a value");
            match part {
                Part::Name(at) => drop(self.locals.insert(self.text(at), place)),
                Part::Tuple(count, at) => {
                    let kinds = [TermKind::Local(place), TermKind::Unpack(count)];
                    self.terms.extend(kinds.map(|kind| Term { kind, at, span: at }));
                    places.extend(*height..*height + count);
                    *height += count;
                }
            }
        }
    }
}
