#!/usr/bin/env bash
# Six ranks that go on when a task or a node dies, and save before the time limit. docs/clusters.md explains it.
# Submit it with `sbatch train.sbatch [STEPS]` in a folder that all nodes share, with your program's jars, and Muster's, in lib/.
# With two nodes, the second could not go on without the first: it takes a majority to drop ranks that are silent.
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=2
#SBATCH --time=1:00:00
#SBATCH --no-kill
#SBATCH --signal=TERM@60
set -euo pipefail

MUSTER_SECRET=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
export MUSTER_SECRET MUSTER_GRACE_PERIOD=25s # Less than KillWait, which is 30 s by default.

# Put your own main class here. These flags keep srun from ending the step when a task or a node fails, whatever the cluster's defaults.
srun --kill-on-bad-exit=0 --wait=0 --no-kill \
  java --enable-native-access=ALL-UNNAMED -cp 'lib/*' io.muster.examples.Preemptible checkpoint "${1:-100000}"
