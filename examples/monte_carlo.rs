//! Prices a European call by simulation. The paths are drawn, valued and summed in registers, so
//! no array of them ever exists, and the price is the same with any number of threads.

use lanefuse::{Error, Kernel};

const PRICER: &str = "
    let drift = (rate - volatility ** 2 / 2) * years;
    let z = normal(seed, f64, shape=[paths]);
    let expiry = spot * exp(drift + volatility * sqrt(years) * z);
    let payoff = exp(-rate * years) * max(expiry - strike, 0);
    price = mean(payoff);
    error = std(payoff) / sqrt(paths);
";

/// The price and its standard error.
fn price(paths: u64) -> Result<(f64, f64), Error> {
    let pricer = Kernel::parse(PRICER)?;
    let market = pricer.call().input("spot", 100.0).input("rate", 0.05).input("volatility", 0.2);
    let option = market.input("strike", 100.0).input("years", 1.0);
    let outputs = option.input("seed", 7).input("paths", paths).run()?;
    Ok((outputs.get("price")?.item()?, outputs.get("error")?.item()?))
}

fn main() -> Result<(), Error> {
    for paths in [10_000, 1_000_000, 100_000_000] {
        let (price, error) = price(paths)?;
        println!("{paths:9} paths: {price:.4} ± {error:.4}");
    }
    Ok(())
}

#[test]
fn it_agrees_with_the_black_scholes_formula() {
    let (price, error) = price(1_000_000).unwrap();
    assert!((price - 10.4506).abs() < 4.0 * error && error < 0.02, "{price} ± {error}");
}
