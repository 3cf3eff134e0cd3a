"""From settings to objects: models, seeds and components, for every command."""
