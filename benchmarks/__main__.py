"""Run every timing, one after another. The statistical studies are run on their own."""

import subprocess
import sys

TIMINGS = (
    "interfaces",
    "planning.peers",
    "planning.scale",
    "offline.dpdl_engines",
    "offline.speed",
    "online.speed",
    "tables",
    "service.api_uploads",
    "service.api_load",
    "service.decisions",
    "service.costly_requests",
    "service.job_overhead",
    "service.job_control",
    "service.worker_scaling",
    "service.dashboard",
)


def main() -> None:
    failed = []
    for name in TIMINGS:
        print(f"\n## python -m benchmarks.{name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
