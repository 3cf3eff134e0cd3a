"""The text that names a component or a model: `name:key=value`, `file.py:Class`."""
