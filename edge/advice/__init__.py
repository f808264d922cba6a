"""Where advice comes from: the registry of plan-view models, and the adviser that asks the active one."""
