"""Each module times one part of the product: run it as `python -m benchmarks.NAME`, or all with `make bench`."""
