"""One supervised process for each camera: it grabs frames, runs the gauge and reports what it saw."""
