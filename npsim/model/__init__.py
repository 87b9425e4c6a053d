"""A finished model: its scores, thresholds and guard, its file, and the built-in one."""
