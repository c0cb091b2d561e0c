"""Measurements behind the docs. Run each as `python -m benchmarks.FOLDER.NAME`."""
