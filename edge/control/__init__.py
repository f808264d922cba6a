"""What is known of each piece, and which settings the mill is given for it."""
