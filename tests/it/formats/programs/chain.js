// Computes three calls deep, and then waits.
let sink = 1;

function inner(until) {
  while (Date.now() < until) {
    for (let i = 0; i < 100000; i++) sink = (sink * 31 + i) % 1009;
  }
}

function middle(until) { inner(until); return sink; }

function outer(until) { return middle(until) + 1; }

outer(Date.now() + 400);
setTimeout(() => {}, 300);
