"""Four signals, each a sum of terms."""

from math import cos, sin, tanh


# EVOLVE-BLOCK-START
def north(x):
    y = 0.0
    y += 0.1 * sin(1 * x)
    return y


def east(x):
    y = 0.0
    y += 0.1 * cos(1 * x)
    return y


def south(x):
    y = 0.0
    y += 0.1 * tanh(1 * x)
    return y


def west(x):
    y = 0.0
    y += 0.1 * sin(1 * x)
    return y


# EVOLVE-BLOCK-END
