//! An AdamW step that updates the weights and both moments in place, in one pass over memory.

use lanefuse::{Error, Kernel};

const STEP: &str = "
    m = 0.9 * m + 0.1 * g;
    v = 0.999 * v + 0.001 * g * g;
    # Work on scalars alone is done once a call, and a new `t` compiles nothing.
    let unbiased = m / (1 - 0.9 ** t) / (sqrt(v / (1 - 0.999 ** t)) + 1e-8);
    w = w - rate * (unbiased + decay * w);
";

/// Fits weights to a target by least squares, and gives the loss before each step.
fn train(steps: u32) -> Result<Vec<f32>, Error> {
    let target: Vec<f32> = Kernel::parse("normal(1, shape=[10000])")?.call().run()?.try_into()?;
    let [mut w, mut m, mut v, mut g] = [(); 4].map(|()| vec![0.0f32; target.len()]);
    let gradient = Kernel::parse("g = w - target; loss = mean(g * g) / 2;")?;
    let step = Kernel::parse(STEP)?;

    let mut losses = Vec::new();
    for t in 1..=steps {
        let call = gradient.call().input("w", &w).input("target", &target).output("g", &mut g);
        losses.push(call.run()?.try_into()?);
        let call = step.call().inout("w", &mut w).inout("m", &mut m).inout("v", &mut v);
        call.input("g", &g).input("t", t).input("rate", 0.1).input("decay", 1e-4).run()?;
    }
    Ok(losses)
}

fn main() -> Result<(), Error> {
    for (step, loss) in train(201)?.iter().enumerate().step_by(40) {
        println!("step {step:3}: loss {loss:.2e}");
    }
    Ok(())
}

#[test]
fn the_loss_falls() {
    let losses = train(201).unwrap();
    assert!(losses[0] > 0.4 && losses[200] < 1e-5, "{losses:?}");
}
