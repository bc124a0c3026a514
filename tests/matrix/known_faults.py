"""The cells and seeds that the product gets wrong, as patterns. One that passes fails its test."""

KNOWN_FAULTS = []
