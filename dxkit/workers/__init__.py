"""`--workers`: one process deals out the seeds and stores what the others find."""
