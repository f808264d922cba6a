"""The camera-side process: capture, gauge, tracking, links to the mill, history and dashboard."""
