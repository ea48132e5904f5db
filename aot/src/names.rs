//! Which of the source's names can stand in C, C++ and Rust.
//!
//! A kernel's name is its symbol, so one that cannot stand is refused. A parameter's name is only
//! decoration, so it is respelled.

use std::collections::HashSet;

const C_KEYWORDS: &str = "
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await
    co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    contract_assert decltype default delete do double dynamic_cast else enum explicit export extern
    false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using
    virtual void volatile while xor xor_eq";

/// Macros without arguments that compilers and system headers define in lower case.
const C_MACROS: &str =
    "complex errno far imaginary linux math_errhandling near noreturn stderr stdin stdout unix";

const RUST_KEYWORDS: &str = "
    abstract as async await become box break const continue do dyn else enum extern false final fn
    for gen if impl in let loop macro match mod move mut override priv pub ref return static struct
    trait true try type typeof unsafe unsized use virtual where while yield";

/// Names that not even `r#` frees for a function or a parameter.
const RUST_RESERVED: &str = "crate self Self super Err None Ok Some";

const C_LIBRARY: &str = include_str!("libc_names.txt");

fn has(list: &str, name: &str) -> bool {
    let lines = list.lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(str::split_ascii_whitespace).any(|word| word == name)
}

/// Whether `name` has the form of a C macro, as `NAN` and `INT8_MAX` do. `I` is one too.
fn looks_like_macro(name: &str) -> bool {
    name == "I" || (name.len() > 1 && !name.contains(char::is_lowercase))
}

/// Why no function or parameter can have this name.
fn fault(name: &str) -> Option<&'static str> {
    if !name.is_ascii() {
        Some("is not ASCII, which linkers need")
    } else if has(C_KEYWORDS, name) {
        Some("is a keyword of C or C++")
    } else if has(RUST_RESERVED, name) {
        Some("is reserved in Rust")
    } else if name.starts_with('_') || name.ends_with("_t") && is_c_type(name) {
        Some("is reserved for the C library")
    } else {
        has(C_MACROS, name).then_some("is a macro in C")
    }
}

/// Whether a name that ends in `_t` is one of the standard types, and not such as `delta_t`.
fn is_c_type(name: &str) -> bool {
    const STARTS: &str = "int uint size ssize ptrdiff max_align wchar wint char nullptr float \
                          double div ldiv lldiv time clock off pid fpos";
    STARTS.split(' ').any(|start| name.starts_with(start))
}

/// Whether the name has the form of a macro of `<stdint.h>`, which the header includes.
fn is_c_limit(name: &str) -> bool {
    const STARTS: &str = "INT UINT SIZE PTRDIFF SIG_ATOMIC WCHAR WINT";
    looks_like_macro(name)
        && STARTS.split(' ').any(|start| name.starts_with(start))
        && ["_MIN", "_MAX", "_WIDTH", "_C"].iter().any(|end| name.ends_with(end))
}

/// Why a kernel cannot be exported under this name.
pub(crate) fn symbol_fault(name: &str) -> Option<&'static str> {
    let standard_macros = "I EOF NULL NAN INFINITY BUFSIZ EDOM ERANGE";
    fault(name)
        .or_else(|| (has(standard_macros, name) || is_c_limit(name)).then_some("is a macro in C"))
        .or_else(|| has(C_LIBRARY, name).then_some("would clash with the C library's"))
}

/// Why a library cannot have this name.
pub(crate) fn library_fault(name: &str) -> Option<&'static str> {
    if name.is_empty() || name.starts_with('-') || name.contains(['/', '\\', ':', '"', '\0', '\n'])
    {
        Some("no linker option can spell")
    } else {
        has("c m dl gcc pthread rt util", name).then_some("would hide a library of the system")
    }
}

/// `name` as Rust spells it.
pub(crate) fn in_rust(name: &str) -> String {
    format!("{}{name}", if has(RUST_KEYWORDS, name) { "r#" } else { "" })
}

/// Distinct names for one function's parameters, each the source's own wherever that can stand.
pub(crate) fn spell_parameters(names: &[&str]) -> Vec<String> {
    let stands = |name: &str| fault(name).is_none() && !looks_like_macro(name);
    let mut taken: HashSet<String> = names.iter().map(|&name| name.to_owned()).collect();
    let mut seen = HashSet::new();
    let spell = |(place, &name): (usize, &&str)| {
        if seen.insert(name.to_owned()) && stands(name) {
            return name.to_owned();
        }
        let mut spelled = match name.is_ascii() && !name.starts_with('_') {
            true => format!("{name}_"),
            false => format!("argument{}", place + 1),
        };
        while !taken.insert(spelled.clone()) {
            spelled.push('_');
        }
        spelled
    };
    names.iter().enumerate().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn respelled_parameters_stay_distinct() {
        assert_eq!(
            spell_parameters(&["x", "int", "int_", "α", "NAN", "N", "size_t", "delta_t", "x"]),
            ["x", "int__", "int_", "argument4", "NAN_", "N", "size_t_", "delta_t", "x_"]
        );
    }
}
