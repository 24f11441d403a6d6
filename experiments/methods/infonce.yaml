# The plain contrastive loss, with no handling of noise.
model:
  init_args:
    losses:
      infonce: {class_path: eigenlens.losses.InfoNCE}
    weighers: {}
