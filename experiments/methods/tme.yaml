# TME's sample selection with RCL. Its two auxiliary queries are not included.
model:
  init_args:
    losses:
      rcl: {class_path: eigenlens.losses.RCL}
    weighers:
      mixture: {class_path: eigenlens.losses.LossMixture, init_args: {warmup_epochs: 3}}
