"""The data folder: an SQLite database, key frames and every model that has been active."""
