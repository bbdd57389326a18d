"""Each module reproduces figures in the docs: `python -m benchmarks.NAME DATA_FOLDER`."""
