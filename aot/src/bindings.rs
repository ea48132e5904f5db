//! Safe Rust functions over the library, which need only `core`.

use std::fmt::{self, Write};

use lanefuse_ir::Type;
use lanefuse_ir::graph::Role;

use crate::names::in_rust;
use crate::prototype::{Count, Operand, Prototype};

/// The error type, and the checks that the functions call.
const SUPPORT: &str = include_str!("bindings_support.rs.in");

const ALLOWANCES: &str = "#[allow(dead_code, non_snake_case, clippy::all, clippy::pedantic)]";

/// One parameter: its type in the safe function and in the C one, and how it is passed on.
struct Parameter {
    name: String,
    safe: String,
    raw: String,
    method: &'static str,
}

impl Parameter {
    fn value(name: &str, ty: &str) -> Parameter {
        Parameter { name: in_rust(name), safe: ty.into(), raw: ty.into(), method: "" }
    }

    fn array(name: &str, ty: &str, is_slice: bool, is_written: bool) -> Parameter {
        let pointee = if is_slice { format!("[{ty}]") } else { ty.into() };
        let (safe, raw, method) = match is_written {
            true => (format!("&mut {pointee}"), format!("*mut {ty}"), ".as_mut_ptr()"),
            false => (format!("&{pointee}"), format!("*const {ty}"), ".as_ptr()"),
        };
        Parameter { name: in_rust(name), safe, raw, method: if is_slice { method } else { "" } }
    }

    fn of(Operand { name, ty, role, shape, .. }: &Operand) -> Parameter {
        let ty = if ty.is_half() { Type::U16 } else { *ty }.name();
        match role {
            Role::Scalar => Parameter::value(name, ty),
            _ => Parameter::array(name, ty, !shape.is_empty(), *role != Role::Input),
        }
    }
}

/// A safe function and the C function behind it.
struct Function {
    name: String,
    parameters: Vec<Parameter>,
}

impl Function {
    fn kernel(kernel: &Prototype) -> Function {
        let parameters = (kernel.operands.iter().map(Parameter::of))
            .chain(kernel.sizes.iter().map(|name| Parameter::value(name, "usize")))
            .chain(kernel.scratch.iter().map(|name| Parameter::array(name, "u8", true, true)));
        Function { name: in_rust(&kernel.name), parameters: parameters.collect() }
    }

    fn scratch_size(kernel: &Prototype) -> Option<Function> {
        kernel.scratch.as_ref()?;
        let parameters = kernel.scratch_size_parameters().into_iter().map(|count| match count {
            Count::Scalar(place) => Parameter::of(&kernel.operands[place]),
            _ => Parameter::value(&kernel.spell(count), "usize"),
        });
        Some(Function { name: kernel.scratch_size_name(), parameters: parameters.collect() })
    }

    fn with(&self, each: impl Fn(&Parameter) -> String) -> String {
        let parameters: Vec<_> = self.parameters.iter().map(each).collect();
        format!("{}({})", self.name, parameters.join(", "))
    }

    fn safe(&self) -> String {
        self.with(|Parameter { name, safe, .. }| format!("{name}: {safe}"))
    }

    fn raw(&self) -> String {
        self.with(|Parameter { name, raw, .. }| format!("{name}: {raw}"))
    }

    fn call(&self) -> String {
        format!("ffi::{}", self.with(|Parameter { name, method, .. }| format!("{name}{method}")))
    }
}

fn check_arguments(out: &mut String, kernel: &Prototype) -> fmt::Result {
    let spell = |count| in_rust(&kernel.spell(count));
    for &condition in &kernel.conditions {
        let text = Prototype::state(condition, |count| kernel.spell(count));
        // The type holds both a `usize` and any scalar.
        let test = Prototype::state(condition, |count| format!("({} as i128)", spell(count)));
        writeln!(out, "    check::holds({text:?}, {test})?;")?;
    }
    let list = |counts: &[Count]| counts.iter().map(|&n| spell(n)).collect::<Vec<_>>().join(", ");
    for Operand { name, shape, row_stride, .. } in &kernel.operands {
        let slice = format!("{name:?}, {}.len()", in_rust(name));
        match (shape.split_last(), row_stride) {
            (None, _) => {}
            (_, None) => writeln!(out, "    check::dense({slice}, &[{}])?;", list(shape))?,
            (Some((&row, rows)), Some(stride)) => {
                let (rows, lengths) = (list(rows), list(&[row, *stride]));
                writeln!(out, "    check::rows({slice}, &[{rows}], {lengths})?;")?;
            }
        }
    }
    if let (Some(name), Some(size)) = (&kernel.scratch, Function::scratch_size(kernel)) {
        writeln!(out, "    check::at_least({name:?}, {name}.len(), {})?;", size.call())?;
    }
    Ok(())
}

fn define(out: &mut String, kernel: &Prototype) -> fmt::Result {
    for line in kernel.describe() {
        writeln!(out, "{}", format!("/// {line}").trim_end())?;
    }
    let function = Function::kernel(kernel);
    let result = "::core::result::Result<(), ArgumentError>";
    writeln!(out, "#[inline]\n{ALLOWANCES}\npub fn {} -> {result} {{", function.safe())?;
    check_arguments(out, kernel)?;
    writeln!(out, "    // SAFETY: each array is as long as the kernel reaches, and the borrows")?;
    writeln!(out, "    // keep those that it writes apart from the rest.")?;
    writeln!(out, "    unsafe {{ {} }};\n    Ok(())\n}}\n", function.call())?;
    if let Some(size) = Function::scratch_size(kernel) {
        writeln!(out, "/// The bytes of scratch memory that `{}` needs.", kernel.name)?;
        writeln!(out, "#[inline]\n{ALLOWANCES}\npub fn {} -> usize {{", size.safe())?;
        writeln!(out, "    {}\n}}\n", size.call())?;
    }
    Ok(())
}

pub(crate) fn write(out: &mut String, kernels: &[Prototype], library: &str) -> fmt::Result {
    writeln!(
        out,
        "// Generated by lanefuse; do not edit. f16 and bf16 are passed as their bits.\n"
    )?;
    kernels.iter().try_for_each(|kernel| define(out, kernel))?;
    writeln!(out, "{SUPPORT}\n{ALLOWANCES}\nmod ffi {{")?;
    writeln!(out, "    #[link(name = {library:?}, kind = \"static\")]")?;
    writeln!(out, "    #[cfg_attr(unix, link(name = \"m\"))]\n    unsafe extern \"C\" {{")?;
    for kernel in kernels {
        writeln!(out, "        pub fn {};", Function::kernel(kernel).raw())?;
        if let Some(size) = Function::scratch_size(kernel) {
            writeln!(out, "        pub safe fn {} -> usize;", size.raw())?;
        }
    }
    writeln!(out, "    }}\n}}")
}
