"""From pairs to a model: the data, the epochs, the dev set and the search for settings."""
