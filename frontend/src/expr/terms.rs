//! Trees as the checker's terms.
//!
//! A shared node is computed where it first appears, and a `let` in mid-expression names it. So
//! sharing changes neither the order of the streams nor that of the inputs.
//!
//! Without a [`Text`] every term points at one stand-in token, and errors are of no use to a reader.
//! Whoever meets one starts again with the text.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Form;
use super::flat::Flat;
use super::text::Text;
use crate::call::{Call, Wanted};
use crate::diagnostic::{Result, Span};
use crate::lexer::is_name;
use crate::number::Number;
use crate::syntax::{Symbol, Syntax, Term, TermKind, UserFunction, Word};

/// The token that starts the source when there is no text. The names follow it.
const STAND_IN: (&str, Span) = ("_", Span { start: 0, end: 1 });

/// The terms of a whole script.
pub(crate) fn lower(flat: &Flat, text: Option<&Text>) -> Result<Syntax> {
    let (mut syntax, shared) = (Syntax::default(), flat.shared());
    syntax.script.reserve(flat.nodes.len());
    Lowered::default()
        .extend(&mut syntax, flat, text, |node| shared[node])
        .map_err(|error| error.within(&syntax.source))?;
    Ok(syntax)
}

/// What later statements need to know of those that have been lowered.
#[derive(Default)]
pub(super) struct Lowered {
    statements: usize,
    pub symbols: FxHashMap<String, Symbol>,
    /// The term that reads each node which has a `let`, or is a function.
    temporaries: Vec<Option<TermKind>>,
}

impl Lowered {
    /// Appends the new statements to `syntax`. Without a text, `is_shared` says which nodes to name.
    pub fn extend(
        &mut self,
        syntax: &mut Syntax,
        flat: &Flat,
        text: Option<&Text>,
        is_shared: impl Fn(usize) -> bool,
    ) -> Result<()> {
        if syntax.names.is_empty() {
            syntax.names.push(Span::default());
            syntax.source =
                text.map_or_else(|| Arc::new(STAND_IN.0.into()), |it| it.source.clone());
        }
        self.temporaries.resize(flat.nodes.len(), None);
        let new =
            &flat.statements[std::mem::replace(&mut self.statements, flat.statements.len())..];
        let is_named = |node: usize| match text {
            Some(text) => text.names[node].is_some(),
            None => flat.form(node).is_shareable() && is_shared(node),
        };
        let mut walk = Walk { lowered: self, syntax, flat, text, is_in_function: false };
        new.iter().try_for_each(|&statement| walk.statement(statement, &is_named))
    }
}

struct Walk<'a> {
    lowered: &'a mut Lowered,
    syntax: &'a mut Syntax,
    flat: &'a Flat,
    text: Option<&'a Text>,
    is_in_function: bool,
}

/// A node whose operands are being lowered.
struct Open {
    node: usize,
    rest: Range<usize>,
    /// The edge to an operand that has no term, as it is no value.
    skipped: Option<usize>,
    /// The node's own term, if it has one.
    kind: Option<TermKind>,
}

impl Walk<'_> {
    fn statement(&mut self, root: usize, is_named: &dyn Fn(usize) -> bool) -> Result<()> {
        let mut path = SmallVec::<[Open; 16]>::new();
        path.push(self.open(root)?);
        while let Some(open) = path.last_mut() {
            if let Some(edge) = open.rest.find(|&edge| Some(edge) != open.skipped) {
                match self.lowered.temporaries[self.flat.edges[edge]] {
                    Some(kind) => self.read(kind, open.node, edge),
                    None => path.push(self.open(self.flat.edges[edge])?),
                }
                continue;
            }
            let (node, kind) = (open.node, open.kind);
            path.pop();
            let [at, span] = self.spans(node);
            self.syntax.script.extend(kind.map(|kind| Term { kind, at, span }));
            let read = if let Form::Function { .. } = self.flat.form(node) {
                self.function(node, is_named)?
            } else if is_named(node) || *self.flat.form(node) == Form::Temporary {
                let symbol = self.new_symbol(Span::default());
                let kind = TermKind::Let { symbol, is_mut: false };
                self.syntax.script.push(Term { kind, at, span });
                TermKind::Name(symbol)
            } else {
                continue;
            };
            self.lowered.temporaries[node] = Some(read);
            path.last().iter().for_each(|user| self.read(read, user.node, user.rest.start - 1));
        }
        Ok(())
    }

    /// Lowers a function's body. All that it uses from outside has been, so this nests no deeper.
    fn function(&mut self, node: usize, is_named: &dyn Fn(usize) -> bool) -> Result<TermKind> {
        let outer = std::mem::take(&mut self.syntax.script);
        self.is_in_function = true;
        self.statement(self.flat.edges[self.flat.nodes[node].edges.end - 1], is_named)?;
        self.is_in_function = false;
        let body = std::mem::replace(&mut self.syntax.script, outer);
        self.syntax.functions.push(UserFunction { name: self.spans(node)[0], arity: 2, body });
        Ok(TermKind::Function(self.syntax.functions.len() as u32 - 1))
    }

    /// A function only sees that the values which it uses have been computed.
    fn read(&mut self, kind: TermKind, user: usize, edge: usize) {
        if !matches!(self.flat.form(user), Form::Function { .. }) {
            let at = self.use_span(edge);
            self.syntax.script.push(Term { kind, at, span: at });
        }
    }

    fn use_span(&self, edge: usize) -> Span {
        self.text.map_or(STAND_IN.1, |text| text.edges[edge])
    }

    /// A term's `at` and `span`, as the parser gives them.
    fn spans(&self, node: usize) -> [Span; 2] {
        let Some(text) = self.text else { return [STAND_IN.1; 2] };
        match self.flat.form(node) {
            Form::Assign | Form::LetMut(_) => {
                [text.nodes[self.flat.assigned(node).unwrap_or(node)][0]; 2]
            }
            Form::Text(_) | Form::Slice(_) | Form::Temporary | Form::Result => {
                [text.nodes[node][1]; 2]
            }
            _ => text.nodes[node],
        }
    }

    fn open(&mut self, node: usize) -> Result<Open> {
        let (flat, [at, _]) = (self.flat, self.spans(node));
        let rest = flat.nodes[node].edges.clone();
        let (count, mut skipped) = (rest.len() as u32, None);
        let kind = match flat.form(node) {
            Form::Name(name) => TermKind::Name(self.symbol(name, node)?),
            &Form::Number(number) => TermKind::Number(number),
            Form::Type(ty) => {
                let error = at.error(format!("expected a value, found the type `{ty}`"));
                return Err(error.with_help(format!("cast with `{ty}(...)`")));
            }
            Form::Text(text) if text.contains(['"', '\r', '\n']) => {
                let error = at.error("text cannot hold a quote or a line break");
                return Err(error.with_help("give only the word, as in `\"edge\"`"));
            }
            Form::Text(text) => TermKind::Word(Word::Text(self.word_span(text, node))),
            &Form::Prefix(operator) => TermKind::Prefix(operator),
            &Form::Infix(operator) => TermKind::Infix(operator),
            Form::Call(function) => self.call(function, node, &mut skipped)?,
            Form::Keyword(_) | Form::Temporary | Form::Return => {
                return Ok(Open { node, rest, skipped, kind: None });
            }
            Form::Function { is_sound: true } => {
                return Ok(Open { node, skipped: Some(rest.end - 1), rest, kind: None });
            }
            &Form::Parameter(place) if self.is_in_function => TermKind::Local(place),
            Form::Function { .. } | Form::Parameter(_) => {
                let error = at.error("a scan's state or element is used outside its own function");
                return Err(error.with_help("use what the scan gives instead"));
            }
            Form::For(counter, _) => TermKind::For(self.symbol(counter, node)?),
            Form::Do => {
                return Ok(Open {
                    node,
                    rest,
                    skipped,
                    kind: (count > 0).then_some(TermKind::While),
                });
            }
            Form::EndFor => TermKind::EndFor,
            Form::Expired => {
                let error = at.error("this value was defined inside a loop that has ended");
                return Err(
                    error.with_help("assign it to a variable from `define_mut` before the loop")
                );
            }
            Form::List => TermKind::List(count),
            Form::Index | Form::Part => TermKind::Index(count - 1),
            &Form::Slice(given) => TermKind::Slice(given),
            Form::NewAxis => TermKind::Word(Word::None),
            Form::Ellipsis => TermKind::Word(Word::Ellipsis),
            Form::Transpose => TermKind::Transpose,
            Form::Shape => TermKind::Shape,
            Form::Place(name) => TermKind::Place(self.symbol(name, node)?),
            Form::Assign => {
                let whole = flat.assigned(node).and_then(|it| Some((it, flat.form(it).word()?)));
                let Some((whole, name)) = whole else {
                    let at = self.use_span(rest.start);
                    return Err((at.error("only a name or a part of one can be assigned"))
                        .with_help("give the name or its `Expr::input`, or make a variable with `define_mut`"));
                };
                let symbol = self.symbol(name, whole)?;
                skipped = (flat.edges[rest.start] == whole).then_some(rest.start);
                if skipped.is_some() {
                    TermKind::Assign(symbol)
                } else {
                    TermKind::AssignPart(symbol)
                }
            }
            Form::LetMut(name) => TermKind::Let { symbol: self.symbol(name, node)?, is_mut: true },
            Form::Result => TermKind::Result,
        };
        Ok(Open { node, rest, skipped, kind: Some(kind) })
    }

    /// Starts a call, and gives its last term and any edge to a type.
    fn call(&mut self, function: &str, node: usize, ty: &mut Option<usize>) -> Result<TermKind> {
        let [at, span] = self.spans(node);
        let mut call = Call::open(function, at, std::iter::empty())?;
        for edge in self.flat.nodes[node].edges.clone() {
            let (operand, at) = (self.flat.edges[edge], self.use_span(edge));
            let form = self.flat.form(operand);
            if let Form::Keyword(name) = form {
                call.add_keyword(function, name, self.spans(operand)[0])?;
                continue;
            }
            match (call.add_positional(function, at)?, form) {
                (Wanted::Value, _) | (Wanted::Function, Form::Function { .. }) => {}
                (Wanted::Type, &Form::Type(given)) => (call.ty, *ty) = (Some(given), Some(edge)),
                (Wanted::Type, _) => {
                    let error = at.error("expected a type, found a value");
                    return Err(error.with_help("pass a `Type`, as in `Type::F32.into()`"));
                }
                (Wanted::Function, _) => {
                    let error = at.error("expected a function, found a value");
                    return Err(error.with_help("build it with `Expr::scan`"));
                }
            }
        }
        call.close(function, span)?;
        self.syntax.script.extend(call.draws().then_some(Term { kind: TermKind::Draw, at, span }));
        self.syntax.calls.push(call);
        Ok(TermKind::Call(self.syntax.calls.len() as u32 - 1))
    }

    /// A name that source text would read as anything else is refused.
    fn symbol(&mut self, name: &str, node: usize) -> Result<Symbol> {
        if let Some(&symbol) = self.lowered.symbols.get(name) {
            return Ok(symbol);
        }
        let [at, _] = self.spans(node);
        if Number::CONSTANTS.contains(&name) {
            return Err(at.error(format!("`{name}` is a constant's name")).with_help("rename it"));
        }
        if !is_name(name) {
            let error = at.error(format!("`{}` is not a name", name.escape_debug()));
            return Err(error.with_help("use letters, digits and `_`, and start with no digit"));
        }
        let span = self.word_span(name, node);
        let symbol = if name == "out" { Symbol::OUT } else { self.new_symbol(span) };
        self.lowered.symbols.insert(name.to_owned(), symbol);
        Ok(symbol)
    }

    fn new_symbol(&mut self, name: Span) -> Symbol {
        self.syntax.names.push(name);
        Symbol(self.syntax.names.len() as u32 - 1)
    }

    /// Where the checker can read a node's word.
    fn word_span(&mut self, word: &str, node: usize) -> Span {
        if let Some(text) = self.text {
            return text.nodes[node][0];
        }
        let source = Arc::make_mut(&mut self.syntax.source);
        source.push_str(word);
        Span { start: (source.len() - word.len()) as u32, end: source.len() as u32 }
    }
}
