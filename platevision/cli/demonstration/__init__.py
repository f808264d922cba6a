"""The demo's work. It joins the service and the simulator, which may not import each other."""
