"""A decoder on the same kernel. Read attention.py, translator.py, beam.py, then the rest."""
