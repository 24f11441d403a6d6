# The robust contrastive loss alone.
model:
  init_args:
    losses:
      rcl: {class_path: eigenlens.losses.RCL}
    weighers: {}
