"""The command line. Commands import heavy libraries inside their bodies, so that --help is instant."""
