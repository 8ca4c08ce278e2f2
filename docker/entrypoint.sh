#!/usr/bin/env bash
# Runs the command, and keeps the container alive until every rank has saved. The outer `deepspeed` process dies of a
# stop signal at once, and the ranks would be killed with the container.
trap : TERM INT USR1 USR2
"$@"
status=$?
while pgrep --pgroup 0 --full 'deepspeed[.]launcher[.]launch' >/dev/null; do
    sleep 0.2
done
exit "$status"
