"""The search. It takes plain objects, and does no I/O and no plugin look-up."""
