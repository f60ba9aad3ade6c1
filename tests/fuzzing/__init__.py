"""Seeded fuzzing of our own parsers. FUZZ_ROUNDS multiplies the number of inputs."""
