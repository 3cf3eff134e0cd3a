"""Find out what a model is like, by trying it on a few seeds."""
