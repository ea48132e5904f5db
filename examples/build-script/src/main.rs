//! Calls a kernel that `build.rs` compiled. The program holds no compiler and depends on no crate.

mod kernels {
    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}

fn main() -> Result<(), kernels::ArgumentError> {
    let logits = [0.0, 0.0, 0.0, 0.0, 1000.0, 1000.0, 0.0, 0.0];
    let mut probabilities = [0.0; 8];
    kernels::softmax(&logits, &mut probabilities, 2, 4)?;
    println!("{probabilities:?}");
    assert_eq!(probabilities, [0.25, 0.25, 0.25, 0.25, 0.5, 0.5, 0.0, 0.0]);
    Ok(())
}
