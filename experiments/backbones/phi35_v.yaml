# Phi-3.5-V. It runs code from the hub, so it also needs --model.backbone.trust_remote_code true.
model:
  init_args:
    backbone:
      init_args: {name: microsoft/Phi-3.5-vision-instruct, image_size: null}
