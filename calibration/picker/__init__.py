"""A local page on which the user clicks surveyed points."""
