# RankVR as we reconstruct it. The paper's weights are unknown; docs/rankvr.md has their sensitivity.
model:
  init_args:
    losses:
      rcl: {class_path: eigenlens.losses.RCL}
      rank: {class_path: eigenlens.losses.RankRegularizer, init_args: {weight: 0.1}}
      kcl: {class_path: eigenlens.losses.KCL, init_args: {weight: 0.1, sigma: 1.0}}
    weighers:
      gscp: {class_path: eigenlens.losses.GSCP, init_args: {signal: delta, gamma: 1.0, offset: 0.0, memory: 0.0, weighs_rows: false}}
