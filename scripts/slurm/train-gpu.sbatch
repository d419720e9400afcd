#!/bin/bash
# Trains with one rank for each GPU, and one more that aggregates. job.sh lists its settings.
#   sbatch --gpus=4 --ntasks=5 scripts/slurm/train-gpu.sbatch --data table.csv --epochs 100
#SBATCH --job-name=convoy-gpu
#SBATCH --nodes=1
#SBATCH --gpus=2
#SBATCH --ntasks=3
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
# Slurm runs a copy of this file, so it must say where the original is.
here=$(scontrol show job "$SLURM_JOB_ID" | sed -n 's|^ *Command=\(.*\)/[^/]*\.sbatch.*|\1|p')
# shellcheck source=scripts/slurm/job.sh
source "$here/job.sh"
train_and_requeue --device cuda --dedicated-root "$@"
