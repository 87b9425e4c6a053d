"""The maths alone: arrays in, arrays out. Nothing here knows of files, text or the CLI.

The same letters stand for the same sizes everywhere:

    B  texts in a batch          N  tokens in a batch       V  distinct tokens in a batch
    P  pairs of texts            M  nodes of a packed batch (see packing.py)
    D  width of a token vector   H  hidden units            K  any other width

`dx` is the gradient of the loss with respect to `x`, and has its shape. Each `forward` returns
its output and what its `backward` needs. Each `backward` adds into its parameters' gradients and
returns the gradient of its input.
"""
