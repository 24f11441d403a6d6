# LLaVA-1.6 at low resolution.
model:
  init_args:
    backbone:
      init_args: {name: llava-hf/llava-v1.6-mistral-7b-hf, image_size: 336}
