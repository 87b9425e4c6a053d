"""The front that Python users hold: `Model`, and the functions that give one."""
