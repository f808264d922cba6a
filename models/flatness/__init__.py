"""Strip flatness: Legendre modes of a measured profile, and their prediction from the process."""
