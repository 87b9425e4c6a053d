"""Look inside a model: explain a score, trace the kernel, check the gradients."""
