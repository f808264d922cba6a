"""Learning plan-view models from history. The running service never imports this."""
