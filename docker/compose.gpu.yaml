# Gives each node of compose.yaml the CUDA image and one GPU. For V100s, set DEVICE=cuda12.
services:
  node0:
    build: &cuda
      args:
        DEVICE: ${DEVICE:-cuda}
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, device_ids: ["0"], capabilities: [gpu] }]
  node1:
    build: *cuda
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, device_ids: ["1"], capabilities: [gpu] }]
