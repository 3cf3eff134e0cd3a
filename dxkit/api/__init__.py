"""The public functions and their results, a file for each."""
