"""Writes factor-agent runs in which every figure is invented. The same arguments give the same bytes."""
