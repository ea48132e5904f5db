//! What a call costs on next to no data.

use anyhow::Result;
use lanefuse::ndarray::Array2;
use lanefuse::{Kernel, eval};

use crate::timing::{Contender, race, repeating};

struct Data {
    a: f32,
    vectors: [Vec<f32>; 3],
    matrices: [Array2<f32>; 3],
}

/// The vectors' first 2 to 201 elements, by turns.
fn parts<'a>(data: &'a mut Data, turn: &mut usize) -> (&'a [f32], &'a [f32], &'a mut [f32]) {
    *turn += 1;
    let ([x, y, out], length) = (&mut data.vectors, 2 + *turn % 200);
    (&x[..length], &y[..length], &mut out[..length])
}

fn sixteen(data: &mut Data) -> (f32, &[f32], &[f32], &mut [f32]) {
    let [x, y, out] = &mut data.vectors;
    (data.a, &x[..16], &y[..16], &mut out[..16])
}

pub fn print() -> Result<()> {
    let (kernel, other) = (Kernel::parse("a * x + y")?, Kernel::parse("a * x + y")?);
    let mut data = Data {
        a: 2.0,
        vectors: [(); 3].map(|()| vec![1.0; 256]),
        matrices: [(); 3].map(|()| Array2::ones((2, 8))),
    };
    let (a, x, y, out) = sixteen(&mut data);
    let mut prepare = || {
        kernel.call().input("a", a).input("x", x).input("y", y).output("out", &mut *out).prepare()
    };
    let [mut same, mut rescaled, mut resized, mut on_matrices] =
        [prepare()?, prepare()?, prepare()?, prepare()?];
    let named = |kernel: &Kernel, a: f32, x: &[f32], y: &[f32], out: &mut [f32]| {
        kernel.call().input("a", a).input("x", x).input("y", y).output("out", out).run().unwrap();
    };
    let (mut turn, mut named_turn) = (0, 0);

    let calls: [(&str, Contender<'_, Data>); _] = [
        ("prepared", repeating(|data| drop(same.run(sixteen(data)).unwrap()))),
        (
            "prepared, on `ndarray` matrices",
            repeating(|Data { a, matrices: [x, y, out], .. }| {
                on_matrices.run((*a, &*x, &*y, out)).unwrap();
            }),
        ),
        (
            "prepared, a new number each time",
            repeating(|data: &mut Data| {
                data.a = -data.a;
                rescaled.run(sixteen(data)).unwrap();
            }),
        ),
        (
            "prepared, a new length each time",
            repeating(|data| {
                let (x, y, out) = parts(data, &mut turn);
                resized.run((2.0, x, y, out)).unwrap();
            }),
        ),
        (
            "by name",
            repeating(|data| {
                let (a, x, y, out) = sixteen(data);
                named(&kernel, a, x, y, out);
            }),
        ),
        (
            "by name, a new length each time",
            repeating(|data| {
                let (x, y, out) = parts(data, &mut named_turn);
                named(&other, 2.0, x, y, out);
            }),
        ),
        (
            "`eval!` into a new `Vec`",
            repeating(|data| {
                let (a, x, y, _) = sixteen(data);
                Vec::<f32>::try_from(eval!("a * x + y", a = a, x = x, y = y).unwrap()).unwrap()
            }),
        ),
    ];
    let labels = calls.each_ref().map(|&(label, _)| label);
    let times = race(&mut data, calls.map(|(_, contender)| contender));
    println!("| A call of `a * x + y` on a few elements | ns |\n|---|--:|");
    labels.iter().zip(times).for_each(|(label, time)| println!("| {label} | {time:.0} |"));
    println!();
    Ok(())
}
