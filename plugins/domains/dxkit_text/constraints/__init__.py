"""Changes to a text that keep its meaning."""
