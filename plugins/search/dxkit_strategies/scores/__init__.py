"""Searches that read only what the models answer."""
