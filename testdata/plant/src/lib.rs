//! A system in the shape of the interaction-coverage paper's example. A controller gives each of
//! three services the four inputs and four settings of its own. A service picks its mode by one
//! input, and its settings depend on the other three, so every def-use pair is feasible.

pub mod controller;
pub mod cooler;
pub mod pump;
pub mod valve;
