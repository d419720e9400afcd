#!/bin/bash
# Trains with one rank for each GPU, and one more that aggregates. job.sh lists its settings.
#   sbatch --gpus=4 --ntasks=5 scripts/slurm/train-gpu.sbatch --data table.csv --epochs 100
# Slurm would hold a default count of tasks or GPUs against the other ways to ask for them, so there is none.
#SBATCH --job-name=convoy-gpu
#SBATCH --nodes=1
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

if ((${SLURM_GPUS_ON_NODE:-0} == 0)); then
  echo "train-gpu.sbatch: the job has no GPUs; ask for some, as in sbatch --gpus=4 --ntasks=5" >&2
  exit 2
fi
if [[ -z ${SLURM_NTASKS:-}${SLURM_NTASKS_PER_NODE:-} ]]; then
  gpus=${SLURM_GPUS:-$((SLURM_GPUS_ON_NODE * SLURM_JOB_NUM_NODES))}
  ranks=$((${gpus##*:} + 1)) # a type may come first, as in a100:4
  if ((ranks > $(allocated_tasks))); then
    echo "train-gpu.sbatch: $ranks ranks share the CPUs of $(allocated_tasks) tasks; --ntasks=$ranks is faster" >&2
    export SLURM_OVERCOMMIT=1 OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
  fi
elif [[ -n ${SLURM_GPUS_PER_TASK:-} ]] && ((ranks > 1)); then
  echo "train-gpu.sbatch: rank 0 aggregates, so its GPU is idle; --gpus=$((ranks - 1)) --ntasks=$ranks is as fast" >&2
fi
train_and_requeue --device cuda "${flags[@]}"
