"""The running service: a thin shell of clocks, tasks and alarms around the decisions."""
