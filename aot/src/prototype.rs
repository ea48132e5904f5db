//! A kernel's exported function: what it takes, and what it expects of the caller.
//!
//! The machine code, the header and the bindings are all written from this one description.

use lanefuse_frontend::{Checked, Definition, Extent};
use lanefuse_ir::Type;
use lanefuse_ir::graph::{Dim, Role};

use crate::names;

pub(crate) const SCRATCH_SIZE_SUFFIX: &str = "_scratch_size";

/// Where an extent or a row stride comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Count {
    Fixed(usize),
    /// This one of [`Prototype::sizes`].
    Size(usize),
    /// The integer at this place of [`Prototype::operands`], as `paths` is in `shape=[paths]`.
    Scalar(usize),
}

pub(crate) struct Operand {
    /// The name in C and Rust.
    pub name: String,
    /// The type and shape as the source has them.
    pub declared: String,
    pub ty: Type,
    pub role: Role,
    pub shape: Vec<Count>,
    /// The distance between rows, if the declaration gives one.
    pub row_stride: Option<Count>,
}

/// Something that the caller must see to, beyond the arrays' lengths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    AtLeast(Count, Count),
    Equal(Count, Count),
}

pub(crate) struct Prototype {
    pub name: String,
    /// The first parameters: the kernel's own, then its outputs.
    pub operands: Vec<Operand>,
    /// The next parameters: the named dimensions, then the named row strides.
    pub sizes: Vec<String>,
    /// The name of the last parameter, if the kernel needs scratch memory.
    pub scratch: Option<String>,
    /// The extent of each of the graph's dims.
    pub extents: Vec<Count>,
    pub conditions: Vec<Condition>,
}

impl Prototype {
    /// The prototype of a declared kernel, with a scratch parameter that the caller may drop.
    pub fn new(definition: &Definition, checked: &Checked) -> Prototype {
        let (graph, parameters) = (checked.graph(), definition.operands());
        let declarations = || parameters.iter().flat_map(|parameter| &parameter.declaration);
        let mut sizes: Vec<&str> = definition.dimensions().collect();
        for declaration in declarations() {
            match &declaration.row_stride {
                Some(Extent::Named(name)) if !sizes.contains(&name.as_str()) => sizes.push(name),
                _ => {}
            }
        }
        let named = |name: &str| sizes.iter().position(|&size| size == name).map(Count::Size);
        let count = |extent: &Extent| match extent {
            Extent::Named(name) => named(name),
            Extent::Fixed(extent) => Some(Count::Fixed(*extent)),
        };

        let mut conditions = Vec::new();
        let mut extents = Vec::new();
        for (dim, info) in (0..).map(Dim).zip(&graph.dims) {
            let declared = info.fixed.map(Count::Fixed).or_else(|| named(info.name.as_ref()?));
            let scalar = checked.scalar_giving(dim).map(Count::Scalar);
            let extent = declared.or(scalar).expect("a declared kernel's extents have a source");
            let least = usize::from(checked.nonempty().contains(&dim));
            conditions.extend(match extent {
                Count::Scalar(place) if graph.operands[place].ty.is_signed() || least > 0 => {
                    Some(Condition::AtLeast(extent, Count::Fixed(least)))
                }
                Count::Size(_) if least > 0 => Some(Condition::AtLeast(extent, Count::Fixed(1))),
                _ => None,
            });
            conditions.extend(scalar.zip(declared).map(|(a, b)| Condition::Equal(a, b)));
            extents.push(extent);
        }

        let mut all: Vec<&str> = parameters.iter().map(|p| p.name.as_str()).collect();
        all.extend(sizes.iter().chain(&["scratch"]));
        let mut spelled = names::spell_parameters(&all).into_iter();
        let operands: Vec<Operand> = (graph.operands.iter().zip(declarations()).zip(&mut spelled))
            .map(|((operand, declaration), name)| Operand {
                name,
                declared: declaration.to_string(),
                ty: operand.ty,
                role: operand.role,
                shape: operand.shape.iter().map(|dim| extents[dim.0 as usize]).collect(),
                row_stride: declaration.row_stride.as_ref().and_then(count),
            })
            .collect();
        for operand in operands.iter().filter(|operand| operand.role != Role::Input) {
            // Rows that are written must not overlap.
            let condition = match (operand.row_stride, operand.shape.last()) {
                (Some(Count::Fixed(_)), Some(Count::Fixed(_))) => continue,
                (Some(stride), Some(&row)) if stride != row => Condition::AtLeast(stride, row),
                _ => continue,
            };
            if !conditions.contains(&condition) {
                conditions.push(condition);
            }
        }
        Prototype {
            name: definition.name().unwrap_or_default().to_owned(),
            operands,
            scratch: spelled.next_back(),
            sizes: spelled.collect(),
            extents,
            conditions,
        }
    }

    /// The name of the function that gives the scratch memory's size.
    pub fn scratch_size_name(&self) -> String {
        format!("{}{SCRATCH_SIZE_SUFFIX}", self.name)
    }

    /// That function's parameters: the scalars that give extents, then the sizes.
    pub fn scratch_size_parameters(&self) -> Vec<Count> {
        self.counts().filter(|count| self.extents.contains(count)).collect()
    }

    /// The count that would name each parameter.
    pub fn counts(&self) -> impl Iterator<Item = Count> + use<> {
        (0..self.operands.len()).map(Count::Scalar).chain((0..self.sizes.len()).map(Count::Size))
    }

    /// A number, or a parameter's name.
    pub fn spell(&self, count: Count) -> String {
        match count {
            Count::Fixed(extent) => extent.to_string(),
            Count::Size(place) => self.sizes[place].clone(),
            Count::Scalar(place) => self.operands[place].name.clone(),
        }
    }

    /// A condition as an expression, with each count written by `spell`.
    pub fn state(condition: Condition, spell: impl Fn(Count) -> String) -> String {
        match condition {
            Condition::AtLeast(a, b) => format!("{} >= {}", spell(a), spell(b)),
            Condition::Equal(a, b) => format!("{} == {}", spell(a), spell(b)),
        }
    }

    /// The lines of the function's documentation.
    pub fn describe(&self) -> Vec<String> {
        let mut lines = vec![format!("The kernel `{}`.", self.name), String::new()];
        lines.extend(self.operands.iter().map(|operand| {
            let role = match operand.role {
                Role::Scalar => "",
                Role::Input => ", read",
                Role::Output => ", written",
                Role::Update => ", updated in place",
            };
            format!("- `{}`: `{}`{role}", operand.name, operand.declared)
        }));
        lines.extend(self.scratch.iter().map(|scratch| {
            let size = self.scratch_size_name();
            format!("- `{scratch}`: as many bytes as `{size}` gives, for this call alone")
        }));
        if !self.conditions.is_empty() {
            let state = |&c| format!("`{}`", Prototype::state(c, |count| self.spell(count)));
            let conditions: Vec<_> = self.conditions.iter().map(state).collect();
            lines.extend([String::new(), format!("Requires {}.", conditions.join(", "))]);
        }
        lines
    }
}

impl Operand {
    /// The counts whose product is the stride of `axis`.
    pub fn stride_factors(&self, axis: usize) -> Vec<Count> {
        let mut factors = self.shape[axis + 1..].to_vec();
        if let (Some(row), Some(stride)) = (factors.last_mut(), self.row_stride) {
            *row = stride;
        }
        factors
    }
}
