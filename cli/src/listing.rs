//! `lanefuse ops` and `lanefuse targets`.

use anyhow::Result;
use lanefuse::{Accepts, Function, Group, Target, Type};

/// The rows in columns that are as wide as their contents.
fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

fn accuracy(function: &Function) -> String {
    match (function.ulp_bound(), function.group) {
        (Some(bound), _) => format!("{bound} ULP"),
        (None, Group::Reduction | Group::Table | Group::Running | Group::Generator) => {
            "repeatable".into()
        }
        (None, _) if function.is_approximated() => "measured".into(),
        (None, _) => "exact".into(),
    }
}

pub fn ops(name: Option<&str>) -> Result<String> {
    if let Some(name) = name {
        return Ok(describe(Function::find(name)?));
    }
    let groups = Function::all().chunk_by(|a, b| a.group == b.group).map(|functions| {
        let row = |f: &Function| {
            [format!("  {}", f.usage()), f.accepts().to_string(), accuracy(f), f.summary.into()]
        };
        format!(
            "{}\n{}\n",
            functions[0].group,
            table(&functions.iter().map(row).collect::<Vec<_>>())
        )
    });
    let legend = "ULP: the greatest error in f32 and f64. exact: IEEE 754 operations alone. \
                  measured: see the manual.\n";
    Ok(groups.chain([legend.into()]).collect())
}

fn describe(function: &Function) -> String {
    let accepts = function.accepts();
    let types = Type::ALL.into_iter().filter(|&ty| accepts.includes(ty));
    let types: Vec<_> =
        types.filter(|ty| accepts != Accepts::Floats || ty.is_float()).map(Type::name).collect();
    let converted = if accepts == Accepts::Floats { "; others convert to f32 or f64" } else { "" };
    let mut rows = vec![
        ["types".into(), types.join(" ") + converted],
        ["accuracy".into(), accuracy(function)],
    ];
    if !function.aliases.is_empty() {
        rows.push(["also".into(), function.aliases.join(" ")]);
    }
    format!("{}\n{}\n\n{}", function.usage(), function.summary, table(&rows))
}

pub fn targets() -> String {
    let row = |&target: &Target| {
        let width = target.vector_bits().map_or("-".into(), |bits| format!("{bits} bits"));
        let runs = match target.check() {
            Ok(resolved) if resolved != target => format!("yes, as {resolved}"),
            Ok(_) => "yes".into(),
            Err(_) => "no".into(),
        };
        [target.to_string(), width, runs, target.summary().into()]
    };
    let heading = ["target", "vectors", "runs here", ""].map(String::from);
    table(&[heading].into_iter().chain(Target::ALL.iter().map(row)).collect::<Vec<_>>())
}
