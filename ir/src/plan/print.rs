//! The plan as text: each nest's loops and steps, with the nests inside it.

use std::fmt::{self, Display, Formatter};

use super::{Bound, Forward, Loop, Memory, Nest, Plan, Reach, Step, StripOrder, View};
use crate::size::{Size, Spelled};

impl Display for Plan<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (k, nest) in self.nests.iter().enumerate() {
            write!(f, "{}nest {k}: ", if k == 0 { "" } else { "\n" })?;
            self.write_nest(f, nest, "  ")?;
        }
        Ok(())
    }
}

impl Plan<'_> {
    fn size_text(&self, size: &Size) -> String {
        Spelled(size, &|atom| self.graph.atom_text(atom)).to_string()
    }

    fn loops_text(&self, loops: &[Loop]) -> String {
        let text = |each: &Loop| {
            let axes: Vec<_> = each.axes.iter().map(|axis| format!("i{axis}")).collect();
            let extent = self.extents.specialised(&Size::product(1, each.dims.iter().copied()));
            format!("{} in {}", axes.join("*"), self.size_text(&extent))
        };
        loops.iter().map(text).collect::<Vec<_>>().join(", ")
    }

    fn view_text(&self, view: View) -> String {
        let name = match self.buffer(view).memory {
            Memory::Operand(operand) => self.graph.operands[operand as usize].name.clone(),
            Memory::Scratch(scratch) => format!("scratch{scratch}"),
            Memory::Workspace(row) => format!("workspace{row}"),
            Memory::Strip(place) => format!("strip{place}"),
            Memory::Position => "position".to_owned(),
        };
        format!("{name}{}", self.graph.map_text(&self.map(view)))
    }

    fn reach_text(&self, Reach { scale, before, after }: &Reach) -> String {
        format!("times {scale}, from {} to {}", self.size_text(before), self.size_text(after))
    }

    fn write_nest(&self, f: &mut Formatter<'_>, nest: &Nest, indent: &str) -> fmt::Result {
        let (kept, reduced) = nest.loops.split_at(nest.kept);
        writeln!(f, "for [{}], {:?}", self.loops_text(kept), nest.form)?;
        let inner = format!("{indent}  ");
        if let Some(strips) = &nest.strips {
            let order = match &strips.order {
                StripOrder::Free => String::new(),
                StripOrder::Blocks(blocks) => format!(", of {} blocks", self.size_text(blocks)),
                StripOrder::Delayed(scratch) => format!(", delayed in scratch{scratch}"),
            };
            writeln!(
                f,
                "{indent}strips of {} along i{}{order}",
                self.size_text(&strips.length),
                strips.axis
            )?;
            for producer in &strips.producers {
                let axis = producer.axis.map_or("one row".to_owned(), |axis| format!("i{axis}"));
                write!(f, "{indent}first, with {axis} {}: ", self.reach_text(&producer.reach))?;
                self.write_nest(f, &producer.nest, &inner)?;
            }
            for Forward { view, source, bounds } in &strips.forwards {
                let [view, source] = [view, source].map(|&k| self.view_text(nest.views[k]));
                write!(f, "{indent}{view} is {source}")?;
                for (k, Bound { axis, index, is_end }) in bounds.iter().enumerate() {
                    let (word, sign) =
                        (if k == 0 { "if" } else { "and" }, if *is_end { "<" } else { ">=" });
                    write!(f, " {word} i{axis} {sign} {}", self.size_text(index))?;
                }
                writeln!(f)?;
            }
        }
        for pass in &nest.passes {
            writeln!(f, "{indent}pass over [{}]", self.loops_text(reduced))?;
            self.write_steps(f, nest, &pass.steps, &inner)?;
            let reductions: Vec<_> =
                pass.reductions.iter().map(|&node| Step::Compute(node)).collect();
            self.write_steps(f, nest, &reductions, &inner)?;
        }
        self.write_steps(f, nest, &nest.steps, indent)
    }

    fn write_steps(
        &self,
        f: &mut Formatter<'_>,
        nest: &Nest,
        steps: &[Step],
        indent: &str,
    ) -> fmt::Result {
        steps.iter().try_for_each(|step| match *step {
            Step::Compute(id) => {
                writeln!(f, "{indent}{id} = {}", self.graph.node_text(&self.graph[id]))
            }
            Step::Load(id, view) => {
                writeln!(f, "{indent}{id} = {}", self.view_text(nest.views[view]))
            }
            Step::Gather(id, view) => {
                let (take, table) = (self.graph.node_text(&self.graph[id]), nest.views[view]);
                writeln!(f, "{indent}{id} = {take} from {}", self.view_text(table))
            }
            Step::Store(id, view) => {
                writeln!(f, "{indent}{} <- {id}", self.view_text(nest.views[view]))
            }
        })
    }
}
