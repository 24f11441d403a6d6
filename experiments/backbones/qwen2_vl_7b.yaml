# Qwen2-VL, 7B.
# With mmeb_fanoise it needs up to about 46 GB of GPU memory: see docs/devices.md.
model:
  init_args:
    backbone:
      init_args: {name: Qwen/Qwen2-VL-7B-Instruct, image_size: 1344}
