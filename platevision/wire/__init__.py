"""Messages as bytes: JSON lines and binary telegrams, for both ends of a connection."""
