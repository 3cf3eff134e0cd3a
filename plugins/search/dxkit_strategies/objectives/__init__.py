"""Objectives: what the gradient search ascends."""
