# shellcheck shell=bash
# What the batch scripts share. They take these from the environment:
#   CONVOY    the binary (default: this checkout's)
#   LAUNCHER  the command before the process count, such as "mpirun -np"
#             (default: "srun --mpi=pmix -n" for Open MPI, and otherwise "srun --mpi=pmi2 -n")
#   OUT       the output folder (default: runs/slurm-JOB); each task of a job array has a folder inside it
# In a job array, %a in a flag stands for the task's index.
convoy=${CONVOY:-$(dirname "${BASH_SOURCE[0]}")/../../bin/convoy}
plugin=pmi2
if [[ -z ${LAUNCHER:-} && $("$convoy" --version) == *"Open MPI"* ]]; then
  plugin=pmix
fi
read -ra launcher <<<"${LAUNCHER:-srun --mpi=$plugin -n}"

job=$SLURM_JOB_ID
out=${OUT:-runs/slurm-$job}
flags=("$@")
if [[ -n ${SLURM_ARRAY_TASK_ID:-} ]]; then
  # One task's SLURM_JOB_ID is the whole array's.
  job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
  out=${OUT:-runs/slurm-$SLURM_ARRAY_JOB_ID}/$SLURM_ARRAY_TASK_ID
  flags=("${flags[@]//%a/$SLURM_ARRAY_TASK_ID}")
fi

# allocated_tasks adds up a list such as 6(x3),2, which Slurm sets however the job asked for its tasks.
allocated_tasks() {
  local sum=${SLURM_TASKS_PER_NODE//,/+}
  sum=${sum//\(x/*(}
  echo $((sum))
}
ranks=${SLURM_NTASKS:-$(allocated_tasks)}

# srun does not inherit this in Slurm 22.05 and 23.02. The srun inside mpirun must not, or it confines a node's ranks to one task's CPUs.
if [[ ${launcher[0]##*/} == srun && -n ${SLURM_CPUS_PER_TASK:-} ]]; then
  export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
fi

checkpoint_stamp() { stat -c '%i %y' "$out/checkpoint.safetensors" 2>/dev/null || true; }

# train_and_requeue FLAGS... passes Slurm's warning of the time limit on to convoy.
# When convoy has then written its checkpoint, it puts the job back in the queue.
train_and_requeue() {
  local warned='' stamp='' status=0 child
  "${launcher[@]}" "$ranks" "$convoy" train --out "$out" "$@" &
  child=$!
  trap 'warned=yes; stamp=$(checkpoint_stamp); kill -USR1 "$child"' USR1
  wait "$child" || status=$?
  if [[ -n $warned ]]; then # the signal cut the wait short
    trap '' USR1
    status=0
    wait "$child" || status=$?
    # With KillOnBadExit, rank 0's status 75 has the other ranks killed, and srun may report their signal instead.
    if ((status == 75)) || [[ $status -gt 128 && $(checkpoint_stamp) != "$stamp" ]]; then
      scontrol requeue "$job"
    fi
  fi
  return "$status"
}
