"""Small neural networks, trained in NumPy."""
