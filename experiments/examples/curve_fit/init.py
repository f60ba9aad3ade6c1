"""Describe the ringing of a struck beam as a sum of fading waves."""


# EVOLVE-BLOCK-START
def find_modes(readings):
    """Return each mode as (amplitude, decay, frequency, phase). To begin with: a guess by eye."""
    return [
        (2.0, 0.8, 2.0, 0.0),
        (1.0, 0.8, 6.0, 0.0),
    ]


# EVOLVE-BLOCK-END
