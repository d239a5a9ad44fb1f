"""Counts and sorts words, and then computes checksums for PLANTED_MS milliseconds."""

import os
import time
import zlib

counts: dict[str, int] = {}
for number in range(2_000_000):
    word = f"w{number * 7919 % 5003}"
    counts[word] = counts.get(word, 0) + 1
print(min(counts.items()))

block = bytes(1 << 18)
end = time.process_time() + int(os.environ["PLANTED_MS"]) / 1000
while time.process_time() < end:
    zlib.crc32(block)
