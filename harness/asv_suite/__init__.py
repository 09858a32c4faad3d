"""What a plain `asv run` measures: each installed workload at `large`, on each backend."""

from portamark.measure.asv_benchmarks import benchmarks as _benchmarks

globals().update(_benchmarks())
