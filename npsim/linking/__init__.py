"""Link records that describe the same thing: the evidence, its weights, and who gets whom."""
