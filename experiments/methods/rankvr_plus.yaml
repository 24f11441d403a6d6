# RankVR+, our own method: each row is weighed by how well it matches, and by how well its text fits.
model:
  init_args:
    losses:
      rcl: {class_path: eigenlens.losses.RCL}
      kcl: {class_path: eigenlens.losses.KCL, init_args: {weight: 0.06, sigma: 1.0}}
    weighers:
      match: {class_path: eigenlens.losses.Cosine, init_args: {gamma: 3.0, offset: 1.0, memory: 0.7}}
      text: {class_path: eigenlens.losses.TextFit, init_args: {gamma: 3.0, offset: 1.0, memory: 0.7}}
