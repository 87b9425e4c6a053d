"""What any part may need to run: threads, compilation, interrupts, progress and whole files."""
