"""Tree-LSTMs on SICK (Tai et al. 2015). Read forest.py, tree_lstm.py, head.py, experiment.py."""
