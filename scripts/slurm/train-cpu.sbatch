#!/bin/bash
# Trains on CPUs, across as many time limits as it takes. job.sh lists its settings.
#   sbatch --ntasks=32 scripts/slurm/train-cpu.sbatch --data table.csv --hidden 512,256 --batch 4096
# All the ranks share a batch. If it is too small for them, the log names one that is not.
# Slurm would hold a default count of tasks against the other ways to ask for them, so there is none.
#SBATCH --job-name=convoy-cpu
#SBATCH --mincpus=2
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
# Slurm runs a copy of this file, so it must say where the original is. It may list all the tasks of an array.
here=$(scontrol show job "$SLURM_JOB_ID" | sed -n 's|^ *Command=\(.*\)/[^/]*\.sbatch.*|\1|p' | uniq)
# shellcheck source=scripts/slurm/job.sh
source "$here/job.sh"
train_and_requeue --device cpu --threads "${SLURM_CPUS_PER_TASK:-1}" "${flags[@]}"
