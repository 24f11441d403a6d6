# Phi-3.5-V. It runs code from the hub, so it also needs --model.backbone.trust_remote_code true.
# With mmeb_fanoise it needs up to about 36 GB of GPU memory: see docs/devices.md.
model:
  init_args:
    backbone:
      init_args: {name: microsoft/Phi-3.5-vision-instruct, image_size: null}
