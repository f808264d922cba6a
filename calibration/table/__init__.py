"""Finding where the camera stands over the roller table."""
