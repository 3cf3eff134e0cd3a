"""Realistic limits on changing an image. Budgets are in 8-bit levels and pixels."""
