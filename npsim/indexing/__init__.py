"""An index that lives: its rows in memory, its file, and the changes that keep the two alike."""
