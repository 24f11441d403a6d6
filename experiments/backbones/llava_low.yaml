# LLaVA-1.6 at low resolution.
# With mmeb_fanoise it needs up to about 32 GB of GPU memory: see docs/devices.md.
model:
  init_args:
    backbone:
      init_args: {name: llava-hf/llava-v1.6-mistral-7b-hf, image_size: 336}
