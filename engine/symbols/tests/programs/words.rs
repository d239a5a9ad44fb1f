use std::collections::BTreeMap;
use std::hint::black_box;

#[inline(never)]
fn count_words(round: u64) -> usize {
    let mut counts = BTreeMap::new();
    for number in 0..2000 {
        *counts.entry(format!("{}", number * round % 997)).or_insert(0) += 1;
    }
    counts.len()
}

fn main() {
    for round in 0..1000 {
        black_box(count_words(round));
    }
}
