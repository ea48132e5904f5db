//! The comments that tell someone with only the PTX how to launch it.

use lanefuse_ir::graph::{Dim, Graph};
use lanefuse_ir::program::{Argument, Interface};
use lanefuse_ir::size::{Atom, Size, Spelled};

/// What each argument is. Names are escaped, since PTX is ASCII.
pub(super) fn arguments(graph: &Graph, interface: &Interface) -> String {
    let operand = |place: u32| {
        let operand = &graph.operands[place as usize];
        let shape: Vec<String> = operand.shape.iter().map(|&dim| extent(graph, dim)).collect();
        let shape =
            if shape.is_empty() { String::new() } else { format!("[{}]", shape.join(", ")) };
        format!("{}: {}{shape}", operand.name.escape_default(), operand.ty)
    };
    let line = |(slot, &argument): (usize, &Argument)| {
        let meaning = match argument {
            Argument::Address(place) => format!("the address of {}", operand(place)),
            Argument::Value(place) => format!("the bits of {}", operand(place)),
            Argument::Extent(dim) => extent(graph, dim),
            Argument::Stride { operand: place, axis } => {
                format!("the stride along axis {axis} of {}", operand(place))
            }
            Argument::Scratch(buffer) => {
                let bytes = size(graph, &interface.scratch[buffer as usize]);
                format!("the address of {bytes} bytes of scratch memory")
            }
            _ => todo!(),
        };
        format!("// argument{slot}: {meaning}\n")
    };
    interface.arguments.iter().enumerate().map(line).collect()
}

fn extent(graph: &Graph, dim: Dim) -> String {
    let info = &graph.dims[dim.0 as usize];
    match (info.fixed, &info.name) {
        (Some(extent), _) => extent.to_string(),
        (None, Some(name)) => name.escape_default().to_string(),
        (None, None) => format!("d{}", dim.0),
    }
}

/// A size as a formula.
pub(super) fn size(graph: &Graph, size: &Size) -> String {
    let name = |atom: &Atom| match *atom {
        Atom::Extent(dim) => extent(graph, dim),
        _ => atom.placeholder(),
    };
    Spelled(size, &name).to_string()
}
