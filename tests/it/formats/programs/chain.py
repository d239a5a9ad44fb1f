"""Computes three calls deep."""

import time


def inner(until):
    total = 1
    while time.time() < until:
        for number in range(10_000):
            total = (total * 31 + number) % 1009


def middle(until):
    inner(until)


def outer(until):
    middle(until)


outer(time.time() + 1)
