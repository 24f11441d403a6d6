# Image-text retrieval on your own table (image, text): both CLIP towers trained.
extends: pairs.yaml
model:
  init_args:
    backbone: {init_args: {image_blocks: all, text_blocks: all}}
    hidden: 0
    recipe: {lr: 1.0e-3, backbone_lr: 2.0e-6, warmup_steps: 20, warmup_limit: 0.2, schedule: cosine}
schedule: {epochs: 3, steps: 20, most_epochs: 5}
