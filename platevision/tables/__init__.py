"""CSV and Excel tables, as people and plant historians save them. docs/files.md has the rules."""
