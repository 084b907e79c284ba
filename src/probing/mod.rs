//! All that makes up inputs and calls the code with them: `explore` and `assess`.

pub mod assess;
pub mod coupling;
pub mod driver;
pub mod exploration;
pub mod inputs;
mod ir;
pub mod symbolic;
