#!/bin/bash
# Times training at 1, 2, 4, ... processes, up to those of the job, and writes the report.
#   sbatch --ntasks=32 scripts/slurm/sweep.sbatch --data table.csv --hidden 512,256 --batch 4096 --steps 200
# job.sh lists its settings. SCALE_FLAGS go to convoy scale, as in "--weak --aggregate root,sharded".
# Slurm would hold a default count of tasks against the other ways to ask for them, so there is none.
#SBATCH --job-name=convoy-sweep
#SBATCH --mincpus=2
#SBATCH --time=01:00:00
set -euo pipefail
# Slurm runs a copy of this file, so it must say where the original is. It may list all the tasks of an array.
here=$(scontrol show job "$SLURM_JOB_ID" | sed -n 's|^ *Command=\(.*\)/[^/]*\.sbatch.*|\1|p' | uniq)
# shellcheck source=scripts/slurm/job.sh
source "$here/job.sh"
counts=$ranks
for ((n = 1; n < ranks; n *= 2)); do
  counts+=,$n
done
read -ra scale_flags <<<"${SCALE_FLAGS:-}"
"$convoy" scale --np "$counts" --launcher "${launcher[*]}" --out "$out" "${scale_flags[@]}" \
  -- --threads "${SLURM_CPUS_PER_TASK:-1}" "${flags[@]}"
