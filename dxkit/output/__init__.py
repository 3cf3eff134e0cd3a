"""Results as people read them: text, notebooks, JUnit, .csv and .npz."""
