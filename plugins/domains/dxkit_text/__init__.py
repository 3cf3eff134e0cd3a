"""Text: sentences and documents, and changes to them that keep the meaning."""
