"""The data that the benchmarks run on."""
