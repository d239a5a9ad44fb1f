//! How many threads were running.
//!
//! This crate chooses the rule and looks samples up in the steps. The steps themselves are handed in: perfql computes
//! them in SQL, from the index's scheduling events.

mod rule;
mod steps;

pub use rule::{ParallelismRule, RuleChoice};
pub use steps::{SampledSteps, Steps};
