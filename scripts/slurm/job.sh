# shellcheck shell=bash
# What the batch scripts share. They take these from the environment:
#   CONVOY    the binary (default: this checkout's)
#   LAUNCHER  the command before the process count: "srun --mpi=pmix -n" (default) or "mpirun -np"
#   OUT       the output folder (default: runs/slurm-JOB)
convoy=${CONVOY:-$(dirname "${BASH_SOURCE[0]}")/../../bin/convoy}
read -ra launcher <<<"${LAUNCHER:-srun --mpi=pmix -n}"
out=${OUT:-runs/slurm-$SLURM_JOB_ID}
export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1} # srun does not inherit it in Slurm 22.05 and 23.02

# train_and_requeue FLAGS... passes Slurm's warning of the time limit on to convoy.
# When convoy has then written its checkpoint, it puts the job back in the queue.
train_and_requeue() {
  local warned='' status=0 child
  "${launcher[@]}" "$SLURM_NTASKS" "$convoy" train --out "$out" "$@" &
  child=$!
  trap 'warned=yes; kill -USR1 "$child"' USR1
  wait "$child" || status=$?
  if [[ -n $warned ]]; then # the signal cut the wait short
    trap '' USR1
    status=0
    wait "$child" || status=$?
    if ((status == 75)); then
      scontrol requeue "$SLURM_JOB_ID"
    fi
  fi
  return "$status"
}
