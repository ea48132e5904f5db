//! The type checker: a stack machine that runs a body's terms and leaves a graph.

mod convert;
mod doubt;
mod early;
mod exact;
mod finish;
mod generate;
mod kept;
mod lanewise;
mod marks;
mod operands;
mod range;
mod reduce;
mod shapes;
mod weak;

use lanefuse_ir::graph::{Dim, Node, NodeId, NodeKind, Operand, Shape};
use lanefuse_ir::{Op, Scalar, Type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::bind::{Argument, Checked, Measure};
use crate::builtin::{Builtin, Keyword};
use crate::definition::Definition;
use crate::diagnostic::{Result, Span};
use crate::limits;
use crate::number::Number;
use crate::resolve::too_many_operations;
use crate::syntax::{Call, Symbol, Syntax, Term, TermKind};
use doubt::Doubts;
use early::Early;
use generate::Streams;
use kept::KeptAxes;
use marks::Marks;
use range::Range;
use shapes::Dims;
use weak::WeakIntegers;

/// A few operations expand to many nodes; this bounds the memory of a kernel made of them.
const MAX_NODES: usize = 6 * limits::OPERATIONS;

/// The value of an expression.
#[derive(Clone, Copy, Debug)]
struct Value {
    node: NodeId,
    /// Its type in the language. The node of an `f16` or `bf16` temporary is `f32`.
    ty: Type,
    /// Whether it takes the type that it meets. It is then 64 bits wide, or a bool.
    weak: bool,
    /// Whether it is a number as written, perhaps passed on by name.
    literal: bool,
    marks: Marks,
    span: Span,
}

struct Checker<'a> {
    definition: &'a Definition,
    syntax: &'a Syntax,
    /// The call's arguments, unless a declared kernel is checked without one.
    arguments: Option<&'a [Argument<'a>]>,
    /// The term that is being checked.
    term: Term,
    /// What each name of the script or kernel stands for.
    names: Vec<Option<Value>>,
    nodes: Vec<Node>,
    operands: Vec<Operand>,
    dims: Dims,
    measures: Vec<Measure>,
    /// The generators' shape, once the call has given it or one has needed it.
    kernel_shape: Option<Shape>,
    early: Early,
    streams: Streams,
    /// The range of each node, up to the last one that was asked for.
    ranges: Vec<Range>,
    doubts: Doubts,
    kept: KeptAxes,
    weak: WeakIntegers,
    /// Each weak `where` in the types that it has met, checked to fit or not.
    converted: FxHashMap<(NodeId, Type, bool), NodeId>,
    /// The extents that must not be 0, and the reductions that say so.
    nonempty: Vec<(Dim, Span)>,
    /// The shapes that are looped over or allocated, with their elements' sizes.
    sizes: Vec<(Shape, usize, Span)>,
}

pub(crate) fn check(
    definition: &Definition,
    arguments: Option<&[Argument<'_>]>,
    shape: Option<&[usize]>,
) -> Result<Checked> {
    let body = definition.body();
    let mut checker = Checker {
        definition,
        syntax: &definition.syntax,
        arguments,
        term: body[0],
        names: vec![None; definition.syntax.names.len()],
        nodes: Vec::with_capacity(2 * body.len()),
        operands: Vec::with_capacity(definition.operands().len()),
        dims: Dims::new(),
        measures: Vec::new(),
        kernel_shape: None,
        early: Early::with_capacity(2 * body.len()),
        streams: Streams::default(),
        ranges: Vec::new(),
        doubts: Doubts::default(),
        kept: KeptAxes::default(),
        weak: WeakIntegers::default(),
        converted: FxHashMap::default(),
        nonempty: Vec::new(),
        sizes: Vec::new(),
    };
    checker.receive(shape)?;
    checker.run(body)?;
    checker.test_stretches()?;
    checker.finish()
}

/// A call of a `fn` that is under way.
struct Frame<'a> {
    /// What the caller has still to run.
    rest: std::slice::Iter<'a, Term>,
    /// Where the arguments start on the stack.
    base: usize,
    call: Span,
}

/// The values of a call of a built-in function.
struct Arguments<'a> {
    call: &'a Call,
    values: &'a [Value],
}

impl Arguments<'_> {
    fn positional(&self) -> &[Value] {
        &self.values[..self.call.positional]
    }

    fn keyword(&self, wanted: Keyword) -> Option<&[Value]> {
        let mut start = self.call.positional;
        self.call.keywords.iter().find_map(|&(keyword, count)| {
            start += count;
            (keyword == wanted).then(|| &self.values[start - count..start])
        })
    }
}

impl<'a> Checker<'a> {
    fn run(&mut self, body: &'a [Term]) -> Result<()> {
        let mut stack: Vec<Value> = Vec::with_capacity(16);
        let mut frames: Vec<Frame<'a>> = Vec::new();
        let mut targets = self.definition.targets.iter();
        let mut terms = body.iter();
        loop {
            let Some(&term) = terms.next() else {
                let Some(frame) = frames.pop() else { return Ok(()) };
                stack.drain(frame.base..stack.len() - 1);
                stack[frame.base].span = frame.call;
                terms = frame.rest;
                continue;
            };
            self.term = term;
            let top = stack.len();
            let (used, value) = match term.kind {
                TermKind::Number(number) => (0, Ok(self.number(number))),
                TermKind::Large(place) => {
                    (0, self.whole_number(self.syntax.large_numbers[place as usize].clone()))
                }
                TermKind::Name(symbol) => (0, Ok(self.name(symbol))),
                TermKind::Local(place) => {
                    (0, Ok(stack[frames[frames.len() - 1].base + place as usize]))
                }
                TermKind::Prefix(operator) => (1, self.prefix(operator, stack[top - 1])),
                TermKind::Infix(operator) => {
                    (2, self.infix(operator, stack[top - 2], stack[top - 1]))
                }
                TermKind::Call(call) => {
                    let call = &self.syntax.calls[call as usize];
                    let used = call.positional + call.keywords.iter().map(|k| k.1).sum::<usize>();
                    (used, self.call(Arguments { call, values: &stack[top - used..] }))
                }
                TermKind::Draw => {
                    self.streams.open();
                    continue;
                }
                TermKind::Inline { function, arguments } => {
                    let body = self.syntax.functions[function as usize].body.iter();
                    let rest = std::mem::replace(&mut terms, body);
                    frames.push(Frame { rest, base: top - arguments as usize, call: term.span });
                    continue;
                }
                TermKind::Let(symbol) => {
                    self.names[symbol.index()] = stack.pop();
                    continue;
                }
                TermKind::Assign(_) | TermKind::Result => {
                    let target = *targets.next().expect("each store was resolved");
                    self.store(target, stack.remove(top - 1))?;
                    continue;
                }
            };
            let value = value.map_err(|error| error.called_from(frames.first().map(|f| f.call)))?;
            if self.nodes.len() > MAX_NODES {
                return Err(too_many_operations(term.at));
            }
            stack.truncate(top - used);
            stack.push(Value { span: term.span, ..value });
        }
    }

    fn call(&mut self, arguments: Arguments<'_>) -> Result<Value> {
        let operands = arguments.positional();
        match arguments.call.builtin {
            Builtin::Lanewise(function) => self.lanewise(function, operands),
            Builtin::Cast(ty) => self.cast(operands[0], ty),
            Builtin::Bitcast => {
                self.bitcast(operands[0], arguments.call.ty.expect("it was parsed"))
            }
            Builtin::Reduce(reducer) => self.reduce(reducer, &arguments),
            Builtin::Index => self.index(&arguments),
            Builtin::Random(random) => self.random(random, &arguments),
        }
    }

    fn number(&mut self, Number { value, weak }: Number) -> Value {
        let node = self.constant(value);
        Value { literal: true, ..self.value(node, value.ty(), weak) }
    }

    fn name(&mut self, symbol: Symbol) -> Value {
        self.names[symbol.index()].unwrap_or_else(|| {
            self.number(Number::constant(self.syntax.name(symbol)).expect("it was resolved"))
        })
    }

    /// The operator or function that is being checked, as written.
    fn what(&self) -> &'a str {
        self.syntax.text(self.term.at)
    }

    fn value(&self, node: NodeId, ty: Type, weak: bool) -> Value {
        let is_rounded = ty.is_half() && self.node(node).ty == ty;
        let marks = Marks { is_rounded, ..Marks::default() };
        Value { node, ty, weak, literal: false, marks, span: self.term.span }
    }

    fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }

    fn push(&mut self, kind: NodeKind, args: &[NodeId], ty: Type, shape: Shape) -> NodeId {
        self.early.note(kind, args, ty, &self.operands);
        self.nodes.push(Node { kind, args: SmallVec::from_slice(args), ty, shape });
        NodeId(self.nodes.len() as u32 - 1)
    }

    fn constant(&mut self, value: Scalar) -> NodeId {
        self.push(NodeKind::Constant(value), &[], value.ty(), Shape::new())
    }

    fn integer(&mut self, ty: Type, value: i128) -> NodeId {
        self.constant(Scalar::from_integer(ty, value))
    }

    fn as_constant(&self, id: NodeId) -> Option<Scalar> {
        match self.node(id).kind {
            NodeKind::Constant(value) => Some(value),
            _ => None,
        }
    }

    /// The value of an integer that must be known from the source alone, such as an axis.
    fn fixed_integer(&self, value: Value, what: &str) -> Result<i128> {
        let constant = self.as_constant(value.node).filter(|_| value.ty.is_integer());
        constant.map(Scalar::to_integer).ok_or_else(|| {
            (value.span.error(format!("{what} must be a constant integer")))
                .with_help("write the number in the source")
        })
    }

    /// An operation on operands that already have its types.
    fn apply(&mut self, op: Op, args: &[NodeId]) -> Result<NodeId> {
        let ty = op.result(self.node(args[args.len() - 1]).ty);
        let shape = self.broadcast_shapes(args)?;
        Ok(self.fold(op, args, ty, shape))
    }

    fn fold(&mut self, op: Op, args: &[NodeId], ty: Type, shape: Shape) -> NodeId {
        let constants: SmallVec<[Scalar; 3]> =
            args.iter().map_while(|&arg| self.as_constant(arg)).collect();
        if constants.len() == args.len() {
            return self.constant(op.evaluate(ty, &constants));
        }
        self.push(NodeKind::Apply(op), args, ty, shape)
    }
}
