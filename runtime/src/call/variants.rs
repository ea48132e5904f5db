//! A kernel's typed graphs and compiled programs. Neither key holds a size or a number's value.

use std::sync::Arc;

use lanefuse_codegen::Target;
use lanefuse_frontend::{Argument, Checked, Definition};
use lanefuse_ir::Type;
use lanefuse_ir::layout::Layout;

use super::Resolved;
use crate::cache::Cache;
use crate::executable::Program;
use crate::kernel::unique_id;
use crate::{CacheStatistics, Error, Settings, float_mode};

/// How many graphs, and how many programs, a small kernel keeps.
const CAPACITY: usize = 128;

/// Each this many nodes of a graph count as one more entry.
const NODES: usize = 2048;

pub(crate) struct Variants {
    graphs: Cache<Vec<Typing>, Arc<Typed>>,
    programs: Cache<(u64, Vec<Layout>, Target), Program>,
}

/// A kernel typed for one kind of call.
#[derive(Debug)]
pub(crate) struct Typed {
    id: u64,
    pub checked: Checked,
}

impl Typed {
    pub fn new(checked: Checked) -> Arc<Typed> {
        Arc::new(Typed { id: unique_id(), checked })
    }

    /// Its share of a cache: 1 unless the graph is large.
    pub fn weight(&self) -> usize {
        1 + self.checked.graph().nodes.len() / NODES
    }
}

/// What the type checker's result depends on, of one argument or of the call's shape.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Typing {
    Absent,
    Weak(Type),
    Typed(Type),
    Placeholder(Type),
    Array { ty: Type, rank: usize, unit_axes: u32 },
}

impl Typing {
    fn of(argument: Argument) -> Typing {
        match argument {
            Argument::Absent => Typing::Absent,
            Argument::Weak(value) => Typing::Weak(value.ty()),
            Argument::Typed(value) => Typing::Typed(value.ty()),
            Argument::Placeholder(ty) => Typing::Placeholder(ty),
            Argument::Array { ty, shape } => {
                let unit_axes = shape.iter().fold(0, |mask, &n| mask << 1 | u32::from(n == 1));
                Typing::Array { ty, rank: shape.len(), unit_axes }
            }
        }
    }
}

impl Variants {
    pub fn new() -> Variants {
        Variants { graphs: Cache::new(CAPACITY), programs: Cache::new(CAPACITY) }
    }

    /// The graph for this kind of call. The arguments have yet to be bound to it.
    pub fn typed(
        &self,
        definition: &Definition,
        arguments: &[Argument],
        shape: Option<&[usize]>,
    ) -> Result<Arc<Typed>, Error> {
        let call_shape = shape.map(|shape| Argument::Array { ty: Type::Bool, shape });
        let key: Vec<_> = arguments.iter().copied().chain(call_shape).map(Typing::of).collect();
        self.graphs.get_or_make(&key, || {
            let typed = Typed::new(float_mode::isolated(|| definition.check(arguments, shape))?);
            let weight = typed.weight();
            Ok((typed, weight))
        })
    }

    pub fn program(&self, call: &Resolved, settings: Settings) -> Result<Program, Error> {
        let key = (call.typed.id, call.layouts(), settings.target.check()?);
        self.programs.get_or_make(&key, || {
            let program = float_mode::isolated(|| Program::compile(call.graph(), &key.1, key.2))?;
            Ok((program, call.typed.weight()))
        })
    }

    pub fn statistics(&self) -> CacheStatistics {
        CacheStatistics { compilations: self.programs.misses(), programs: self.programs.len() }
    }
}
