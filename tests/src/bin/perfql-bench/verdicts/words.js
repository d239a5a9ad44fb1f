// Counts and sorts words, and then computes for PLANTED_MS milliseconds.
function count(counts, round) {
  for (let number = 0; number < 10000; number++) {
    const word = `w${((round + number) * 7919) % 5003}`;
    counts.set(word, (counts.get(word) ?? 0) + 1);
  }
  return [...counts.keys()].sort().length;
}

function planted(sum) {
  for (let number = 0; number < 100000; number++) sum = (Math.imul(sum, 31) + number) | 0;
  return sum;
}

let sum = 0;
for (let round = 0; round < 400; round++) sum += count(new Map(), round);
for (const end = Date.now() + Number(process.env.PLANTED_MS); Date.now() < end; ) sum = planted(sum);
console.log(sum);
