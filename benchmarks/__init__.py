"""Speed and accuracy measurements. Run them from the checkout, with NPSIM_DATA set."""
