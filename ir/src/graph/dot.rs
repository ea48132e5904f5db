//! The graph in Graphviz's language.

use std::collections::BTreeMap;

use super::{Graph, NodeId, NodeKind};

impl Graph {
    /// A drawing for Graphviz. The nodes that `group` puts in one loop nest share a box.
    pub fn to_dot(&self, group: impl Fn(NodeId) -> Option<usize>) -> String {
        let mut groups: BTreeMap<Option<usize>, Vec<String>> = BTreeMap::new();
        let mut edges = Vec::new();
        for (id, node) in self.iter() {
            let shape = match node.kind {
                NodeKind::Operand(_) => "box",
                NodeKind::Constant(_) | NodeKind::Extent(_) => "plaintext",
                NodeKind::Reduce { .. } => "invtrapezium",
                _ => "ellipse",
            };
            let label = label(&self.operation_text(node), &self.type_text(node.ty, &node.shape));
            groups
                .entry(group(id))
                .or_default()
                .push(format!("n{} [{label}, shape={shape}];", id.0));
            edges.extend(node.args.iter().map(|arg| format!("n{} -> n{};", arg.0, id.0)));
        }
        for (place, operand) in self.operands.iter().enumerate() {
            let Some(value) = operand.value else { continue };
            let label = label(&operand.name, &self.type_text(operand.ty, &operand.shape));
            let output = format!("out{place} [{label}, shape=box, style=bold];");
            groups.entry(None).or_default().push(output);
            edges.push(format!("n{} -> out{place};", value.0));
        }

        let mut lines = vec!["ordering=in;".to_owned()];
        for (group, nodes) in groups {
            match group {
                None => lines.extend(nodes),
                Some(nest) => {
                    lines.push(format!("subgraph cluster_{nest} {{"));
                    lines.push(format!("  label=\"nest {nest}\";"));
                    lines.extend(nodes.iter().map(|node| format!("  {node}")));
                    lines.push("}".to_owned());
                }
            }
        }
        lines.extend(edges);
        format!("digraph kernel {{\n  {}\n}}\n", lines.join("\n  "))
    }
}

/// A label of two lines, in which names stay text.
fn label(first: &str, second: &str) -> String {
    let escape = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"");
    format!("label=\"{}\\n{}\"", escape(first), escape(second))
}
