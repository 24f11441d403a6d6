# SigLIP 2 in place of CLIP, for any experiment on a dual encoder. The trained blocks stay as they are set.
model:
  init_args:
    backbone: {class_path: eigenlens.backbones.Transformers, init_args: {name: google/siglip2-base-patch16-224}}
