"""Reading and writing files: text, YAML, images and video. Each file is written whole or not at all."""
