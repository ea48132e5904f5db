//! The lines that tell someone with only a program's text in what order to launch its vertices.

use lanefuse_ir::graph::Graph;
use lanefuse_ir::program::Action;
use lanefuse_ir::size::{Atom, Spelled};

use super::Array;
use super::footprints::extent_name;

/// A line for each step, unless every vertex just runs once.
pub(super) fn steps(graph: &Graph, temporaries: &[Array], actions: &[Action]) -> Vec<String> {
    match actions {
        [Action::Run(_)] => Vec::new(),
        _ => actions.iter().flat_map(|action| lines(graph, temporaries, action)).collect(),
    }
}

fn lines(graph: &Graph, temporaries: &[Array], action: &Action) -> Vec<String> {
    let array = |buffer: u32| &temporaries[buffer as usize].name;
    let name = |atom: &Atom| match *atom {
        Atom::Extent(dim) => match graph.dims[dim.0 as usize].fixed {
            Some(extent) => extent.to_string(),
            None => extent_name(graph, dim),
        },
        _ => atom.placeholder(),
    };
    match *action {
        Action::Run(ref nests) => nests.clone().map(|nest| format!("launch nest{nest}")).collect(),
        Action::Repeat { ref count, ref body } => {
            let head = format!("repeat {}", Spelled(count, &name));
            let body = body.iter().flat_map(|action| lines(graph, temporaries, action));
            [head].into_iter().chain(body).chain(["end".into()]).collect()
        }
        Action::LeaveUnless(flag) => vec![format!("leave unless {}", array(flag))],
        Action::Swap([a, b]) => vec![format!("swap {} {}", array(a), array(b))],
    }
}
