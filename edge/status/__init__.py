"""The state that the service shows of itself: its alarms, and a snapshot for displays."""
