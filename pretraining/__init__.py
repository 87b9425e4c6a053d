"""The recipe for a general model that needs no labels."""
