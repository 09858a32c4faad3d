"""A peer's process: it finds its best setting, proves it right, and then times a run on request."""

from __future__ import annotations

import importlib
import json
import os
import pickle
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from programs import PROGRAMS, Peer, Run

TRIAL_STEPS, ALL_STEPS = 2, 2**30
ROUNDINGS = 1000  # peers reorder arithmetic more freely than Portamark does


def seconds(run: Run, steps: int) -> float:
    started = time.perf_counter()
    run(steps)
    return time.perf_counter() - started


def is_right(peer: Peer, run: Run, wanted: Any) -> bool:
    peer.reset()
    got = peer.values(run(ALL_STEPS))
    got = got[tuple(slice(peer.ghosts, n - peer.ghosts) for n in got.shape)]
    limit = ROUNDINGS * np.finfo(wanted.dtype).eps * np.abs(wanted).max()
    return bool(np.abs(got - wanted).max() <= limit)


def best_setting(peer: Peer, run: Run, wanted: Any) -> dict[str, str]:
    """Leave the peer at the fastest setting that gives the right result."""
    found, reason = [], "its result is wrong"
    peer.reset()
    for setting in peer.settings:
        peer.setting = setting
        try:
            run(TRIAL_STEPS)
            found.append((min(seconds(run, TRIAL_STEPS) for _ in range(2)), peer.setting))
        except NotImplementedError as error:
            return {"name": peer.name, "reason": str(error)}
        except Exception as error:
            reason = f"{type(error).__name__}: {str(error).strip()[-150:]}"
            print(f"{peer.name}, {peer.setting}: {reason}", file=sys.stderr)
    for _, peer.setting in sorted(found, key=lambda each: each[0]):
        if is_right(peer, run, wanted):
            return {"name": peer.name, "setting": str(peer.setting)}
        print(f"{peer.name}, {peer.setting}: the result is wrong", file=sys.stderr)
    return {"name": peer.name, "reason": reason}


def main() -> None:
    module, workload, file = sys.argv[1:]
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # peers print banners
    peer: Peer = importlib.import_module(module).Adapter()
    arguments, wanted = pickle.loads(Path(file).read_bytes())
    try:
        run = PROGRAMS[workload][0](peer, *arguments)
    except NotImplementedError as error:
        print(json.dumps({"name": peer.name, "reason": str(error)}), file=replies)
        return
    print(json.dumps(best_setting(peer, run, wanted)), file=replies)
    for _ in sys.stdin:
        peer.reset()
        print(seconds(run, ALL_STEPS), file=replies)


if __name__ == "__main__":
    main()
