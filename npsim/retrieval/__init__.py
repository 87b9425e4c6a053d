"""Search and de-duplication."""
