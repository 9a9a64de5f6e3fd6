"""Side-by-side runs against peers. Run each as `python -m benchmarks.NAME`; none is installed."""
