"""The search algorithm: plain seeded Python, with no Django and no I/O."""
