"""A few records whose true items are known correct the rest, and verify what is mined from them."""
