"""What each kind of component must offer, and the values that pass between them."""
