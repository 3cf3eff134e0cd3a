"""scikit-learn's estimators, and other models that take a data frame."""
