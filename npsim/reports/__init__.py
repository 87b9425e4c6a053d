"""The HTML pages and figures that several commands write."""
