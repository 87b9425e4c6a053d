"""`npsim serve`: a model and an index behind HTTP."""
