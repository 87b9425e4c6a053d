"""Tokenisers and vector tables."""
