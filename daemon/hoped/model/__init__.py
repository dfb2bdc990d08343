"""The values and protocols that the parts exchange."""
