"""`dxkit demo`."""
