"""Run every timing, one after another. The statistical studies are run on their own."""

import subprocess
import sys

TIMINGS = (
    "interfaces",
    "planning",
    "planning_scale",
    "dpdl_engines",
    "offline_speed",
    "online",
    "tables",
    "api_uploads",
    "api_load",
    "job_overhead",
    "job_control",
    "worker_scaling",
    "dashboard",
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
