"""Choose a bin for each item as it arrives."""


# EVOLVE-BLOCK-START
def priority(size, space, capacity):
    """Rate putting an item of `size` into a bin with `space` left. To begin with: mostly the tightest fit."""
    left = (space - size) / capacity
    rating = -1.0 * left
    if space == capacity:
        rating -= 0.01
    if 0.13 < left < 0.2:  # wide, yet too narrow for any item
        rating -= 0.5
    return rating


# EVOLVE-BLOCK-END


def rate_all(choices, capacity):
    """The evaluator asks for every rating in advance, so the rule cannot look at items yet to come."""
    return [priority(size, space, capacity) for size, space in choices]
