"""Find the nearest rows to a query, among vectors that a model has made."""
