# Qwen2-VL, 7B.
model:
  init_args:
    backbone:
      init_args: {name: Qwen/Qwen2-VL-7B-Instruct, image_size: 1344}
