"""What the history says about the mill: trends, the proof of the saving, and the shift report."""
