"""The program to improve. Start with the simplest one that works."""


# The search changes what lies between the two markers.
# EVOLVE-BLOCK-START
def solve(volume):
    """Return the radius, in cm, of a can that holds `volume` ml."""
    return 1.0


# EVOLVE-BLOCK-END
