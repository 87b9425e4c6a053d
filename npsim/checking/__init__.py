"""Check hand-written gradients against finite differences."""
