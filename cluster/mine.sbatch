#!/bin/sh
# Runs the dpfci command itself as a batch job, so that nothing is left running on the login node:
#   sbatch cluster/mine.sbatch baskets.txt --min-support 1% -o itemsets/ --cluster cluster/slurm.yaml
# If a time limit ends it, submit the same line again: it goes on from the checkpoint.
# Without --cluster it mines on this job's own cores: then raise --cpus-per-task.
#SBATCH --job-name=dpfci
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=24:00:00
# An early SIGTERM gives dpfci the time to cancel its workers' jobs.
#SBATCH --signal=B:TERM@60

exec dpfci mine --checkpoint dpfci-checkpoint "$@"
