# A two-node job. WORK is a folder that holds prepared data in data/; the run goes to run/ beside it.
#   WORK=$PWD/afrilm-work AFRILM_USER=$(id -u):$(id -g) docker compose -f docker/compose.yaml up --build
# For GPUs, add -f docker/compose.gpu.yaml.
x-node: &node
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args:
      DEVICE: cpu
  user: ${AFRILM_USER:-1000:1000}
  volumes:
    - ${WORK:?set WORK to the folder that holds data/}:/work
  shm_size: 8gb # Docker's 64 MB is too little for NCCL.
  stop_grace_period: 2m # Time to finish a step and save.
  command: afrilm pretrain --data data --out run ${OPTIONS:---time 10m}

x-job: &job
  WORLD_SIZE: 2
  MASTER_ADDR: node0
  MASTER_PORT: 29500
  OMP_NUM_THREADS: ${THREADS:-1}

services:
  node0:
    <<: *node
    environment:
      <<: *job
      RANK: 0
  node1:
    <<: *node
    environment:
      <<: *job
      RANK: 1
