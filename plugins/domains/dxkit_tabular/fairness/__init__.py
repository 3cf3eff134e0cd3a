"""Individual fairness on tables."""
