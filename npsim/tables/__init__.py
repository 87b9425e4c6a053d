"""Users' files: the one reader, the one writer, and the check that protects what is there."""
