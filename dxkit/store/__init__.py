"""The run folder: one SQLite file, with no pickles. `docs/runs.md` describes it."""
