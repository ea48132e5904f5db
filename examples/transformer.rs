//! What lies between a transformer block's matrix products: the residual sum with its norm, and the
//! gated activation with its quantisation. Each is one kernel that reads a row from memory once.

use lanefuse::ndarray::Array2;
use lanefuse::{Error, Kernel};

const BLOCK: &str = "
    kernel add_and_norm(residual: mut f32[tokens, width], x: f32[tokens, width], gain: f32[width])
        -> (normed: f32[tokens, width])
    {
        residual = residual + x;
        normed = residual * rsqrt(mean(residual ** 2, axis=-1) + 1e-6) * gain;
    }

    kernel gate_and_quantise(gate: f32[tokens, width], up: f32[tokens, width])
        -> (bytes: i8[tokens, width], step: f32[tokens, 1])
    {
        let hidden = silu(gate) * up;
        step = max(abs(hidden), axis=-1) / 127;
        bytes = i8(round(hidden / step));
    }
";

struct Activations {
    normed: Array2<f32>,
    bytes: Array2<i8>,
    step: Array2<f32>,
}

/// Runs both kernels on random tokens.
fn run(tokens: usize, width: usize) -> Result<Activations, Error> {
    let noise = Kernel::parse("normal(seed)")?;
    let random = |seed: u64| -> Result<Array2<f32>, Error> {
        noise.call().input("seed", seed).shape(&[tokens, width]).run()?.try_into()
    };
    let (mut residual, x, up, gain) = (random(1)?, random(2)?, random(3)?, vec![1.0f32; width]);

    let add_and_norm = Kernel::parse_named(BLOCK, "add_and_norm")?;
    let call = add_and_norm.call().inout("residual", &mut residual);
    let normed: Array2<f32> = call.input("x", &x).input("gain", &gain).run()?.try_into()?;

    let gate_and_quantise = Kernel::parse_named(BLOCK, "gate_and_quantise")?;
    let mut outputs = gate_and_quantise.call().input("gate", &normed).input("up", &up).run()?;
    let (bytes, step) = (outputs.take("bytes")?.try_into()?, outputs.take("step")?.try_into()?);
    Ok(Activations { normed, bytes, step })
}

fn main() -> Result<(), Error> {
    let Activations { normed, bytes, step } = run(4, 4096)?;
    println!("normed:\n{normed:.3}\nbytes:\n{bytes}\nsteps:\n{step:.4}");
    Ok(())
}

#[test]
fn each_row_has_unit_power_and_fills_its_bytes() {
    let Activations { normed, bytes, .. } = run(4, 1000).unwrap();
    for (normed, bytes) in normed.rows().into_iter().zip(bytes.rows()) {
        assert!((normed.dot(&normed) / 1000.0 - 1.0).abs() < 1e-4);
        assert_eq!(bytes.iter().map(|byte| byte.unsigned_abs()).max(), Some(127));
    }
}
