//! Results as text, in the syntax of lists.

use std::fmt::Write;

use lanefuse::View;

/// An array of more elements than this is abridged.
const MOST_ELEMENTS: usize = 1000;

/// How many indices stay at each end of an abridged axis.
const EDGE: usize = 3;

const LINE_WIDTH: usize = 100;

/// The output `out` as its bare value if it is `alone`; any other after its name and type.
pub fn result(name: &str, array: &View, alone: bool) -> String {
    let value = value(array);
    if alone && name == "out" {
        return value + "\n";
    }
    let shape =
        if array.shape().is_empty() { String::new() } else { format!("{:?}", array.shape()) };
    let gap = if value.contains('\n') { '\n' } else { ' ' };
    format!("{name}: {}{shape} ={gap}{value}\n", array.ty())
}

fn value(array: &View) -> String {
    if array.is_empty() {
        return "[]".into();
    }
    let mut printer = Printer { array, index: Vec::new(), text: String::new(), printed: 0 };
    printer.subarray();
    printer.text
}

struct Printer<'a> {
    array: &'a View<'a>,
    index: Vec<usize>,
    text: String,
    printed: usize,
}

impl Printer<'_> {
    /// Prints the elements whose indices start with `self.index`.
    fn subarray(&mut self) {
        let Some(&extent) = self.array.shape().get(self.index.len()) else {
            let element = self.array.get(&self.index).expect("the index is within the shape");
            write!(self.text, "{element}").expect("a string takes any text");
            self.printed += 1;
            return;
        };
        let abridged = self.array.len() > MOST_ELEMENTS && extent > 2 * EDGE;
        self.text.push('[');
        let mut at = 0;
        while at < extent {
            if at > 0 {
                self.separate();
            }
            // Many short axes stay long even with each one abridged.
            let exhausted = self.printed >= MOST_ELEMENTS;
            if exhausted || (abridged && at == EDGE) {
                self.text.push_str("...");
                at = if exhausted { extent } else { extent - EDGE };
            } else {
                self.index.push(at);
                self.subarray();
                self.index.pop();
                at += 1;
            }
        }
        self.text.push(']');
    }

    fn separate(&mut self) {
        const LONGEST_NUMBER: usize = 26;
        let depth = self.index.len() + 1;
        let column = self.text.len() - self.text.rfind('\n').map_or(0, |end| end + 1);
        let gap = match self.array.shape().len() - depth {
            0 if column + LONGEST_NUMBER <= LINE_WIDTH => return self.text.push_str(", "),
            0 | 1 => ",\n",
            _ => ",\n\n",
        };
        self.text.push_str(gap);
        self.text.extend(std::iter::repeat_n(' ', depth));
    }
}
