//! Every target gives the interpreter's bits, and touches nothing outside its arrays.

mod expressions;
mod generators;
mod large;
mod layouts;
mod pressure;
mod reductions;
mod strips;
mod views;
