"""Gradient ascent. `loop.py` is the algorithm, and the other files make it fast."""
