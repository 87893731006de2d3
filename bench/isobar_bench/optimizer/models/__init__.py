"""The `models` benchmark: regression, classification, search, and the screen for outliers."""
