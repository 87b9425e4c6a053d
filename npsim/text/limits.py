"""The longest text that npsim reads. A longer one is refused, never cut."""

MAX_CHARACTERS = 2_000_000
