//! Times every operation on every type beside C and the vector maths libraries.

mod cases;
mod peers;
mod timing;
mod xnnpack;

use anyhow::{Result, ensure};
use cases::Case;
use clap::Parser;
use lanefuse::{Kernel, Target, Type};
use libloading::Library;
use peers::Routines;
use rayon::prelude::*;
use timing::{Contender, Output, Race, random_array};

/// The functions whose geometric mean is the headline.
const HEADLINE: [&str; 7] = ["exp", "log", "sin", "tanh", "erf", "pow", "atan2"];

/// How many loops one run of gcc compiles.
const CASES_PER_LIBRARY: usize = 100;

const NAMES: [&str; 3] = ["a", "b", "c"];

/// Times every operation on every type, in cache, beside the same loop in C.
#[derive(Parser)]
struct Options {
    /// Only the operations whose names start with one of these
    names: Vec<String>,
    /// Only these operand types
    #[arg(long, value_delimiter = ',')]
    types: Vec<Type>,
    /// `avx512` or `avx2`
    #[arg(long, default_value = "native")]
    target: Target,
    /// The size of the widest array, in multiples of 1,024 bytes
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u16).range(1..))]
    kib: u16,
    /// Time the ready-made operators beside XNNPACK instead
    #[arg(long)]
    xnnpack: bool,
}

type Loop = unsafe extern "C" fn(*const u8, *const u8, *const u8, *mut u8, usize);

/// A case with its kernel and the type of its result.
struct Entry {
    case: Case,
    kernel: Kernel,
    result: Type,
}

impl Entry {
    fn new(case: Case) -> Result<Entry> {
        let (kernel, description) = (Kernel::parse(&case.source)?, format!("{}[1]", case.ty));
        let inputs = kernel.inputs().into_iter().map(|name| (name, &*description));
        let result = kernel.specialize(inputs, Target::Interp)?.outputs()[0].ty;
        Ok(Entry { case, kernel, result })
    }

    fn race(
        &self,
        loops: &Library,
        routines: &Routines,
        target: Target,
        bytes: usize,
    ) -> Result<Race> {
        let Entry { case, kernel, result } = self;
        let elements = bytes / case.ty.bytes().max(result.bytes());
        let arrays =
            [0, 1, 2].map(|k| random_array(case.ty, elements, case.inputs[k.min(1)], k as u64));
        let [a, b, c] = arrays.each_ref().map(|array| array.as_bytes().as_ptr());
        let mut call = kernel.call().target(target).threads(1);
        let used = &arrays[..kernel.inputs().len()];
        for (name, array) in NAMES.into_iter().zip(used) {
            call = call.input(name, array);
        }
        let mut output = Output::new(*result, elements);
        let mut prepared = call.output("out", output.view()).prepare()?;
        let ours = |output: &mut Output, calls| {
            let y = &mut output.view();
            for _ in 0..calls {
                let outcome = match used {
                    [a] => prepared.run((a, &mut *y)),
                    [a, b] => prepared.run((a, b, &mut *y)),
                    _ => prepared.run((&used[0], &used[1], &used[2], &mut *y)),
                };
                outcome.expect("the call has been prepared");
            }
        };
        let foreign = |peer, fill: Box<dyn Fn(*mut u8)>| -> Contender<'_> {
            let repeat = move |output: &mut Output, calls| {
                let y = output.bytes().as_mut_ptr();
                (0..calls).for_each(|_| fill(y));
            };
            (peer, Box::new(repeat))
        };
        // SAFETY: `Case::function` gives the loop this signature.
        let plain: Loop = *unsafe { loops.get(&*case.symbol()) }?;
        // SAFETY: each array has `elements` elements of the type that the loop takes.
        let plain = foreign("c", Box::new(move |y| unsafe { plain(a, b, c, y, elements) }));
        let mut contenders: Vec<Contender<'_>> = vec![("lanefuse", Box::new(ours)), plain];
        if let Some(arity) = case.routine {
            for (peer, apply, routine) in routines.of(&case.name, case.ty, arity)? {
                // SAFETY: the routine takes the loop's vectors, and each array has `bytes` bytes
                // and is aligned to 64.
                let fill = move |y| unsafe { apply(routine, a, b, y, bytes) };
                contenders.push(foreign(peer, Box::new(fill)));
            }
        }
        Race::run((&case.name, case.ty), output, case.is_exact.then_some(0.0), contenders)
    }
}

fn geometric_mean(races: &[&Race]) -> f64 {
    (races.iter().map(|race| race.ratio().ln()).sum::<f64>() / races.len() as f64).exp()
}

fn summarise(races: &[Race]) {
    let (headline, others): (Vec<&Race>, _) =
        races.iter().partition(|race| HEADLINE.contains(&&*race.name) && !race.ty.is_half());
    for (title, races, floor) in [("headline maths", headline, 1.0), ("other", others, 1.0 / 1.1)] {
        if races.is_empty() {
            continue;
        }
        let mut slower: Vec<&Race> =
            races.iter().copied().filter(|race| race.ratio() < floor).collect();
        slower.sort_by(|a, b| a.ratio().total_cmp(&b.ratio()));
        println!(
            "\n{} {title} cases: geometric mean {:.2}x; {} below {floor:.2}x",
            races.len(),
            geometric_mean(&races),
            slower.len()
        );
        slower.iter().for_each(|race| println!("  {race}"));
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let (target, bytes) = (options.target.check()?, 1024 * usize::from(options.kib));
    ensure!(matches!(target, Target::Avx512 | Target::Avx2), "the peers need `avx512` or `avx2`");
    println!(
        "{:<20} {:<5} {target:>8} {:>8} {:>8} {:>8}",
        "operation", "type", "peer", "ns", "ratio"
    );
    if options.xnnpack {
        return xnnpack::run(target, bytes);
    }
    let is_chosen = |case: &Case| {
        (options.names.is_empty() || options.names.iter().any(|name| case.name.starts_with(name)))
            && (options.types.is_empty() || options.types.contains(&case.ty))
    };
    let entries: Vec<Entry> =
        cases::all().into_iter().filter(is_chosen).map(Entry::new).collect::<Result<_>>()?;
    ensure!(!entries.is_empty(), "no operation has such a name and type; try `add` or `cast`");
    let build = |entries: &[Entry]| {
        let functions = entries.iter().map(|entry| entry.case.function(entry.result));
        let source = include_str!("prelude.h").to_owned() + &functions.collect::<String>();
        peers::build(&source, target, &["-lmvec", "-lm"])
    };
    let libraries: Vec<Library> =
        entries.par_chunks(CASES_PER_LIBRARY).map(build).collect::<Result<_>>()?;
    let routines = Routines::load(target)?;
    let races = entries
        .iter()
        .enumerate()
        .map(|(k, entry)| entry.race(&libraries[k / CASES_PER_LIBRARY], &routines, target, bytes));
    summarise(&races.collect::<Result<Vec<_>>>()?);
    Ok(())
}
