"""Training on plant tables. The service never imports this."""
