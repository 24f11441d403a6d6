# LLaVA-1.6 at high resolution.
# With mmeb_fanoise it needs up to about 40 GB of GPU memory: see docs/devices.md.
model:
  init_args:
    backbone:
      init_args: {name: llava-hf/llava-v1.6-mistral-7b-hf, image_size: 1344}
