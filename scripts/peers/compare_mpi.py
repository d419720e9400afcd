"""Times the runtime beside MPI called from C, and prints a table of MPI's time over convoy's.

It builds osu/ and osu.c, runs them in turn, and takes each call's median ratio. Run it through scripts/with-mpi.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

HERE = Path(__file__).resolve().parent
SIZES = {8: "8 B", 1 << 10: "1 KiB", 64 << 10: "64 KiB", 4 << 20: "4 MiB"}

Line = tuple[str, int]


def times(command: list[str], settings: dict[str, str]) -> dict[Line, float]:
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=os.environ | settings).stdout
    return {(name, int(size)): float(time) for name, size, time in map(str.split, output.splitlines())}


def print_table(ratios: dict[Line, float]) -> None:
    print("| |", " | ".join(SIZES.values()), "|")
    print("|---|" + "--:|" * len(SIZES))
    for name in dict.fromkeys(name for name, _ in ratios):
        cells = (f"{ratios[name, size]:.2f}" if (name, size) in ratios else "" for size in SIZES)
        print(f"| {name} |", " | ".join(cells), "|")
    mean = statistics.geometric_mean(ratios.values())
    print(f"\nThe geometric mean of {len(ratios)} ratios is {mean:.2f}, and the lowest is {min(ratios.values()):.2f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", default="2")
    parser.add_argument("--runs", type=int, default=5, help="of each program")
    parser.add_argument("--share", default="100", help="the percentage of the usual rounds to run")
    parser.add_argument("--two-hosts", action="store_true", help="put the ranks on two network hosts; needs root")
    args = parser.parse_args()

    launcher = [str(HERE.parent / "testbed/hosts"), "2"] if args.two_hosts else ["mpirun", "-np"]
    # Debian's Open MPI 4 has no windows over TCP unless it is told to, as convoy tells it.
    version = subprocess.run(["mpirun", "--version"], check=True, capture_output=True, text=True).stdout
    peer_settings = {"OMPI_MCA_osc": "sm,pt2pt"} if args.two_hosts and ") 4." in version else {}
    ratios: dict[Line, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        own, peer = f"{folder}/osu", f"{folder}/osu-c"
        subprocess.run(["go", "build", "-buildvcs=false", "-o", own, "./osu"], check=True, cwd=HERE)
        subprocess.run([os.environ.get("MPICC", "mpicc"), "-O2", "-o", peer, HERE / "osu.c"], check=True)
        for _ in range(args.runs):
            peer_times = times([*launcher, args.ranks, peer, args.share], peer_settings)
            for line, time in times([*launcher, args.ranks, own, args.share], {}).items():
                ratios[line].append(peer_times[line] / time)
    print_table({line: statistics.median(values) for line, values in ratios.items()})


if __name__ == "__main__":
    main()
