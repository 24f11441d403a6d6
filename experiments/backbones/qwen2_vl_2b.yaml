# Qwen2-VL, 2B.
model:
  init_args:
    backbone:
      init_args: {name: Qwen/Qwen2-VL-2B-Instruct, image_size: 1344}
