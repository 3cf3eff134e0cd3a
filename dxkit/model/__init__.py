"""Models, and reading their neurons."""
