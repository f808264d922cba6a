"""Training of the flatness model. The service never imports this."""
