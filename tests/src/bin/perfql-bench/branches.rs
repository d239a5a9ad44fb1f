//! Synthetic branch stacks, because most machines that run the benchmark cannot record any.

use perfql_tests::{Event, Profile, Program, branch};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const SAMPLES: u64 = 200_000;
const BRANCHES: usize = 32;
const FUNCTIONS: usize = 200;

/// A function on each line.
pub fn source() -> String {
    (0..FUNCTIONS).map(|index| format!("void step{index}(void) {{}}\n")).collect::<String>() + "int main(void) {}\n"
}

/// Walks over one fixed graph, in which a branch goes its usual way nine times in ten. Cycles vary, so that, as on
/// real hardware, no two stacks are the same.
pub fn profile(program: &Program, seed: u64) -> Profile {
    let starts: Vec<u64> = (0..FUNCTIONS).map(|index| program.address(&format!("step{index}"))).collect();
    let mut random = StdRng::seed_from_u64(seed);
    let mut profile = Profile::new([Event::cycles().branches()]);
    profile.launch(1, program);
    for time in 1..=SAMPLES {
        let mut at = (FUNCTIONS as f64 * random.random::<f64>().powi(4)) as usize;
        let ip = starts[at];
        let earlier = |_| {
            let to = at;
            at = if random.random_bool(0.9) { at * 21 + 7 } else { at + 1 } % FUNCTIONS;
            branch(starts[at] + 4, starts[to], random.random_range(1..30))
        };
        profile.sample(time, 1).ip(ip).branches((0..BRANCHES).map(earlier));
    }
    profile
}
