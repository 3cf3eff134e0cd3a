"""Fuzzing, and the baselines."""
