"""Pack 26 circles into the unit square."""

import math


# EVOLVE-BLOCK-START
def pack_circles():
    """Return 26 circles as (x, y, radius). To begin with: two rings around the middle."""
    centres = [
        (0.50, 0.50),
        (0.70, 0.51),
        (0.64, 0.64),
        (0.52, 0.70),
        (0.39, 0.67),
        (0.31, 0.56),
        (0.32, 0.42),
        (0.41, 0.32),
        (0.55, 0.31),
        (0.66, 0.38),
        (0.86, 0.57),
        (0.81, 0.71),
        (0.71, 0.81),
        (0.57, 0.86),
        (0.43, 0.86),
        (0.29, 0.81),
        (0.19, 0.71),
        (0.14, 0.57),
        (0.14, 0.43),
        (0.19, 0.29),
        (0.29, 0.19),
        (0.43, 0.14),
        (0.57, 0.14),
        (0.71, 0.19),
        (0.81, 0.29),
        (0.86, 0.43),
    ]
    return fit_radii(centres)


# EVOLVE-BLOCK-END


def fit_radii(centres):
    """Move the centres inside the square, then grow a circle around each until it meets something."""
    centres = [(min(max(x, 0.01), 0.99), min(max(y, 0.01), 0.99)) for x, y in centres]
    walls = [min(x, y, 1 - x, 1 - y) for x, y in centres]
    neighbours = [
        [(j, math.dist(here, there)) for j, there in enumerate(centres) if j != i]
        for i, here in enumerate(centres)
    ]
    radii = [min(wall, *(gap / 2 for _, gap in near)) for wall, near in zip(walls, neighbours, strict=True)]
    for i, near in enumerate(neighbours):
        radii[i] = min(walls[i], *(gap - radii[j] for j, gap in near))
    # The check is exact, so leave room for rounding.
    return [(x, y, radius - 1e-12) for (x, y), radius in zip(centres, radii, strict=True)]
