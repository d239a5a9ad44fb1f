"""A job for the benchmark: the main thread writes JSON, and two workers compress each batch and derive its key."""

import hashlib
import json
import os
import zlib
from concurrent.futures import ThreadPoolExecutor

LEVEL = int(os.environ.get("LEVEL", "9"))
ROUNDS = int(os.environ.get("ROUNDS", "50000"))


def seal(batch: bytes) -> bytes:
    return hashlib.pbkdf2_hmac("sha256", zlib.compress(batch, LEVEL), b"salt", ROUNDS)


def batch_of(number: int) -> bytes:
    return json.dumps([{"id": row * number, "name": f"user {row % 97}"} for row in range(12000)]).encode()


with ThreadPoolExecutor(2) as pool:
    for sealed in [pool.submit(seal, batch_of(number)) for number in range(24)]:
        sealed.result()
