# Image-text retrieval on your own table (image, text): the top blocks of the towers, in place of heads.
extends: pairs.yaml
model:
  init_args:
    backbone: {init_args: {image_blocks: 2, text_blocks: 1}}
    hidden: 0
    recipe: {backbone_lr: 3.0e-5}
schedule: {epochs: 3, steps: 100, most_epochs: 30}
