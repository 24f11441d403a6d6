# RankVR+, our own method: rows are weighed by what query and target share, and by how well the text fits.
model:
  init_args:
    losses:
      rcl: {class_path: eigenlens.losses.RCL}
      kcl: {class_path: eigenlens.losses.KCL, init_args: {weight: 0.1, sigma: 1.0}}
    weighers:
      match: {class_path: eigenlens.losses.GSCP, init_args: {signal: iota, gamma: 3.0, memory: 0.7, weighs_rows: true}}
      text: {class_path: eigenlens.losses.TextFit, init_args: {gamma: 3.0, offset: 0.5, memory: 0.7}}
