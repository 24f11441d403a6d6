# Qwen2-VL, 2B.
# With mmeb_fanoise it needs up to about 29 GB of GPU memory: see docs/devices.md.
model:
  init_args:
    backbone:
      init_args: {name: Qwen/Qwen2-VL-2B-Instruct, image_size: 1344}
