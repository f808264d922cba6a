"""The whole plate from the frames of one camera. docs/whole-plate.md explains each stage."""
