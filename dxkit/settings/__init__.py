"""What a user can set, and the text that names a component: `name:key=value`."""
