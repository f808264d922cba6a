"""Training of the converter oxygen model. The service never imports this."""
