#!/usr/bin/env bash
# sbatch train.sbatch train.py [ARG...]. See docs/slurm.md.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# A requeue keeps the job's id, so it is one job in steptrace, with a further attempt.
job=$SLURM_JOB_NAME-$SLURM_JOB_ID
first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)

# Slurm kills a job 30 s after it warns it, and the last steps must be sent before that.
exec srun steptrace run --job "$job" --drain 15s -- \
  torchrun --nnodes "$SLURM_JOB_NUM_NODES" --nproc-per-node "${SLURM_GPUS_ON_NODE:-1}" \
  --rdzv-backend c10d --rdzv-endpoint "$first:$((20000 + SLURM_JOB_ID % 10000))" --rdzv-id "$SLURM_JOB_ID" "$@"
