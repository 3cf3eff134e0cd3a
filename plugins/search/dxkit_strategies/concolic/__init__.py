"""Concolic search."""
