"""Times on a CPU, beside other libraries. Run as `python -m benchmarks.speed`."""
