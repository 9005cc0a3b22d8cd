# Lets the agent use NVML. It needs NVIDIA's container toolkit: docker compose -f compose.yaml -f gpus.yaml up
services:
  agent:
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu, utility]}]
