"""Approximate sin(x) from -2 to 2 with a polynomial."""

# EVOLVE-BLOCK-START
COEFFICIENTS = [
    0.11,
    0.52,
    0.13,
    -0.04,
    0.05,
    0.06,
]
# EVOLVE-BLOCK-END


def approximate(x: float) -> float:
    total = 0.0
    for coefficient in reversed(COEFFICIENTS):
        total = total * x + coefficient
    return total
