//! The program to profile: 4,000 functions in a skewed call graph, run in serial and threaded phases.

use rand::rngs::StdRng;
use rand::seq::index;
use rand::{RngExt, SeedableRng};

const LAYERS: usize = 20;
const WIDTH: usize = 200;
/// Out of 1024, each callee is picked below its bound and above the one before.
const BOUNDS: [u32; 4] = [850, 950, 985, 1000];

pub fn source() -> String {
    let mut random = StdRng::seed_from_u64(1);
    let places = itertools::iproduct!((0..LAYERS).rev(), 0..WIDTH);
    let functions: String = places.map(|(layer, index)| function(&mut random, layer, index)).collect();
    include_str!("workload.c").replace("// FUNCTIONS\n", &functions)
}

fn function(random: &mut StdRng, layer: usize, index: usize) -> String {
    let pareto = (1.0 - random.random::<f64>()).powf(-1.0 / 1.5);
    let steps = (pareto * 6.0) as u64 % 200;
    let mut text = format!("__attribute__((noinline)) uint64_t f{layer}_{index}(uint64_t x) {{\n");
    text += &format!("    for (int i = 0; i < {steps}; i++) x = next(x);\n");
    if layer + 1 < LAYERS {
        text += "    unsigned pick = (x = next(x)) >> 54;\n";
        for (bound, callee) in BOUNDS.iter().zip(index::sample(random, WIDTH, BOUNDS.len())) {
            text += &format!("    if (pick < {bound}) return f{}_{callee}(x) + {bound};\n", layer + 1);
        }
    }
    text + "    return x;\n}\n"
}
