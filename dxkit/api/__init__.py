"""The public functions. Specs become objects here, and the runner meets the store."""
