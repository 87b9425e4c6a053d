"""What a model does for its user: search, de-duplicate, embed, score and evaluate."""
