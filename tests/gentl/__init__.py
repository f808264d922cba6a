"""A GenTL producer for tests: two simulated GenICam cameras that serve our own frames."""
