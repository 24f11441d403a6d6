# Our most accurate recipe on Flickr8k with ViT-B/32: SA-GAT, with the top of the text tower trained too.
extends: flickr8k_sagat.yaml
model:
  init_args:
    backbone: {init_args: {text_blocks: 3}}
    recipe: {backbone_lr: 3.0e-5}
trainer: {max_epochs: 2, check_val_every_n_epoch: 2}
