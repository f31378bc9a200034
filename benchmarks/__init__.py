"""Timings and calibration runs. Each module runs as ``python -m benchmarks.NAME``."""
