#!/usr/bin/env python3
"""Usage: seed.py OUT FILE...

Makes a corpus for each target in OUT, from this kernel and from small recordings,
perf maps (*.map) and jitdumps (*.dump).
"""

import hashlib
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

Seeds = Iterator[tuple[str, bytes]]
SYSFS = b"\n4\nconfig:0-7,32-35\nevent=0x3c,period=9\n2.5e-3\n12\n0,2\n10\n4-7\n301\n"
EVENTS = b"cycles:upp", b"cpu/work,event=1,name=x/k,r1a", b"imc/config=3/", b"sched:*"


def features(file: bytes) -> Seeds:
    """The sections of a little-endian recording that is not a pipe."""
    if not file.startswith(b"PERFILE2" + struct.pack("<Q", 104)):
        return
    table = sum(struct.unpack_from("<QQ", file, 40))
    present = int.from_bytes(file[72:80], "little")
    for index, number in enumerate(n for n in range(64) if present >> n & 1):
        start, size = struct.unpack_from("<QQ", file, table + 16 * index)
        yield "machine", bytes([number]) + file[start : start + size]


def from_file(path: Path) -> Seeds:
    file = path.read_bytes()
    if path.suffix in (".map", ".dump"):
        yield "symbols", bytes([path.suffix == ".dump"]) + file[:4000]
    else:
        yield "recording", file
        yield "profile", file
        yield from features(file)


def from_kernel() -> Seeds:
    for path in Path("/sys/kernel/tracing/events").glob("*/*/format"):
        yield "tracepoint", b"\0" + path.read_bytes() + b"\0" + b"\x08\0\x10\0" * 64
    kallsyms = Path("/proc/kallsyms").read_bytes()[:2000]
    yield "symbols", b"\2" + kallsyms
    yield "symbols", b"\3" + kallsyms.replace(b"\n", b"\t[module]\n")
    yield "machine", b"\x80" + Path("/sys/devices/system/cpu/online").read_bytes()
    for path in Path("/sys/bus/event_source/devices").glob("*/format/*"):
        yield "machine", b"\x81" + path.read_bytes()
    for event in EVENTS:
        yield "machine", b"\x82" + event
        yield "machine", b"\x83" + event + SYSFS


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    out, *files = map(Path, sys.argv[1:])
    for seeds in from_kernel(), *map(from_file, files):
        for target, seed in seeds:
            (out / target).mkdir(parents=True, exist_ok=True)
            (out / target / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    main()
