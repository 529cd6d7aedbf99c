"""Proves the GPU code in one command, within 8 minutes: python benchmarks/gpu.py --out gpu.json

It needs a checkout, torch, torchvision, NumPy, SciPy, scikit-learn and pydantic, and no data. It exits with 1 if a
check failed. Each part has a process and a time limit of its own, so a CUDA fault or a hang costs no other part.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parent.parent / "src"
RESULT = "result: "
# Each part's share of the time. What one leaves unused goes to the later ones.
PARTS = {"plain": 3, "fused": 2, "graph": 2, "selection": 3, "training": 3, "loop": 4}


def run_part(name: str, options: argparse.Namespace, seconds: float) -> dict[str, Any]:
    command = [sys.executable, __file__, "--only", name, "--device", options.device]
    if options.tiny:
        command.append("--tiny")
    variables = {**os.environ, "TRITON_INTERPRET": str(int(options.device == "cpu"))}
    start = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=variables) as child:
        try:
            printed, complaints = child.communicate(timeout=seconds)
            fault = complaints[-3000:] or f"It ended with code {child.returncode}." if child.returncode else None
        except subprocess.TimeoutExpired:
            child.kill()
            printed, fault = child.communicate()[0], f"It was stopped at its limit of {seconds:.0f} s."
    rows = [json.loads(line.removeprefix(RESULT)) for line in printed.splitlines() if line.startswith(RESULT)]
    passed = fault is None and all(row.get("passed", True) for row in rows)
    return {"passed": passed, "seconds": round(time.monotonic() - start, 1), "fault": fault, "results": rows}


def report_part(name: str, options: argparse.Namespace) -> None:
    """In the part's own process. A result is printed as soon as it is known."""
    sys.path.insert(0, str(SOURCE))
    import gpu_parts

    from diagnose.base.devices import resolve_device

    sizes = gpu_parts.TINY if options.tiny else gpu_parts.FULL
    for row in getattr(gpu_parts, name)(resolve_device(options.device), sizes):
        print(RESULT + json.dumps(row), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("gpu.json"))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tiny", action="store_true", help="Sizes that only show that the script works.")
    parser.add_argument("--seconds", type=float, default=470, help="The limit for all parts together.")
    parser.add_argument("--parts", type=lambda text: text.split(","), default=list(PARTS), help=",".join(PARTS))
    parser.add_argument("--only", choices=PARTS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        return report_part(options.only, options)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")
    deadline = time.monotonic() + options.seconds
    parts: dict[str, Any] = {}
    options.out.parent.mkdir(parents=True, exist_ok=True)
    for index, name in enumerate(options.parts):
        share = PARTS[name] / sum(PARTS[later] for later in options.parts[index:])
        part = parts[name] = run_part(name, options, share * (deadline - time.monotonic()))
        verdict = "passed" if part["passed"] else "FAILED"
        print(f"{name}: {verdict} in {part['seconds']} s", *(part["fault"] or "").splitlines()[-1:], flush=True)
        passed = all(each["passed"] for each in parts.values())
        report = {"version": 1, "device": options.device, "tiny": options.tiny, "passed": passed, "parts": parts}
        options.out.write_text(json.dumps(report, indent=1), "utf-8")
    print(f"Results: {options.out}")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
