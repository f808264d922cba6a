"""Storage in the data folder: the SQLite database and its migrations, the key frames, and their edges."""
