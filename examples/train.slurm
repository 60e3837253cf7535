#!/bin/sh
# Usage: sbatch train.slurm DATA RUN
# One rank on each node, with a thread for each core. Submit it again to carry on after a time limit.
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --time=01:00:00
set -eu

resume=''
[ ! -e "$2/run.json" ] || resume=--resume
mpirun --bind-to none hansa train "$1" --mpi --threads "$SLURM_CPUS_PER_TASK" \
  --partition dirichlet:1000,0.5 --model cnn --clients-per-round 256 --rounds 1000 \
  --checkpoint-every 10 --out "$2" $resume
