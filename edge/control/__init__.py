"""The handshake with Level 2, and the one gate between advice and the mill. Nothing here has a clock or a disk."""
