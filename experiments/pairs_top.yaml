# Image-text retrieval on your own table (image, text): the last block of each tower, in place of heads.
extends: pairs.yaml
model:
  init_args:
    backbone: {init_args: {image_blocks: 1, text_blocks: 1}}
    hidden: 0
    recipe: {backbone_lr: 3.0e-5}
