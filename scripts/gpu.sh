#!/usr/bin/env bash
# On a machine with an NVIDIA GPU: verify every CUDA variant and baseline, then time and tune. It
# needs no network, only a Python that has Portamark's dependencies, CuPy and pytest.
#
#   scripts/gpu.sh [verify|figures|tune|time|all] [RESULTS]
#
# `figures` prints the GPU tables of docs/performance.md, and `time` stores records. Each stage can
# run alone, where a command's time is limited. PYTHON names the interpreter, and DEVICE the GPU.
#
# Wheels in WHEELS, if that names a folder, supply whatever that Python lacks.
set -euo pipefail
cd "$(dirname "$0")/.."
stage=${1:-all} results=${2:-results} python=${PYTHON:-python3} device=${DEVICE:-cuda:0}
case $stage in
    verify | figures | tune | time | all) ;;
    *) echo "the stage is verify, figures, tune, time or all, not $stage" >&2 && exit 2 ;;
esac
export PYTHONUNBUFFERED=1

site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
install=("$python" -m pip install --quiet --no-index --no-deps --no-compile --target "$site")
if [ -n "${WHEELS:-}" ]; then
    "${install[@]}" "$WHEELS"/*.whl
fi
export PYTHONPATH="$site${PYTHONPATH:+:$PYTHONPATH}"
if ! "$python" -c 'import portamark' 2>/dev/null; then
    "${install[@]}" --no-build-isolation .
fi

portamark() { "$python" -m portamark "$@" --device "$device"; }
wanted() { [ "$stage" = all ] || [ "$stage" = "$1" ]; }
by_hand=(stream.triad stream.dot stencil.heat3d layout.nbody dense.transpose dense.gemm)

"$python" -m portamark devices --measure
if wanted verify; then
    portamark check --baseline all
    "$python" -m pytest --quiet --targets "$device" tests/language tests/runtime tests/backends
fi
if wanted figures; then
    "$python" benchmarks/copy_bandwidth.py --device "$device"
    "$python" benchmarks/baselines.py --device "$device" --baseline hand-tuned
    "$python" benchmarks/baselines.py --device "$device" --baseline hand-tuned --precision float32
    "$python" benchmarks/baselines.py --device "$device" --baseline cupy
fi
if wanted time; then
    portamark run '*' --size large --baseline all --untuned --results "$results"
    portamark run stencil --offload loop,fused,split,auto --untuned --results "$results"
    "$python" benchmarks/granularities.py offload stencil.hotspot --device "$device" --size middle,large
    portamark run multigrid --offload fused --untuned --results "$results"
    portamark run stream --size huge --baseline all --untuned --results "$results"
fi
if wanted tune; then
    chosen=("${by_hand[@]}" stencil.wave stencil.himeno offload.blackscholes irregular.spmv)
    portamark tune "${chosen[@]}" --layout source --offload region --budget 10
    portamark run "${chosen[@]}" --layout source --offload region --results "$results"
fi
